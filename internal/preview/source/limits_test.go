package source_test

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

func heapInUse() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAChartThatGrowsAStringFailsAlone(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux is a render's memory capped")
	}
	withHelm(t)
	memory.Set(256 << 20)
	defer memory.Set(0)
	// It ends by itself at 512 MiB, should the cap fail.
	const greedy = `{{ $s := repeat 1048576 "x" }}{{ range until 9 }}{{ $s = print $s $s }}{{ end }}`
	upload := source.Upload{Files: shopChart(files{"shop/values.yaml": "", "shop/templates/settings.yaml": greedy})}
	_, err := upload.Load(t.Context(), source.Options{})
	wantError(t, err, fault.TooLarge, "shop: helm: it needs more than 96 MiB of memory to render")
}

func TestAKustomizationOfTooManyObjectsIsRefusedUnbuilt(t *testing.T) {
	var listed, generated strings.Builder
	for i := range plan.MaxObjects + 1 {
		listed.WriteString(configMap(fmt.Sprint("a", i)) + "\n---\n")
		fmt.Fprintf(&generated, "- name: a%d\n", i)
	}
	for _, kustomization := range []string{"resources: [all.yaml]", "configMapGenerator:\n" + generated.String()} {
		upload := source.Upload{Files: files{"kustomization.yaml": kustomization, "all.yaml": listed.String()}}
		_, err := upload.Load(t.Context(), source.Options{MaxObjects: plan.MaxObjects})
		wantError(t, err, fault.TooLarge, "the kustomization has more than 2000 objects")
	}
}

func TestFilesOfTinyValuesAreRefusedBeforeTheyAreParsed(t *testing.T) {
	dense := source.Upload{Files: files{"a.yaml": configMap("a") + "args: [" + strings.Repeat("a,", 2<<20) + "]"}}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := dense.Load(t.Context(), source.Options{MaxValues: source.MaxValues})
	runtime.ReadMemStats(&after)
	wantError(t, err, fault.TooLarge, "a.yaml:1: the document has more than 500000 keys and values")
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 64<<20 {
		t.Errorf("the refusal took %d MiB", allocated>>20)
	}

	some := configMap("a") + "args: [" + strings.Repeat("a,", 600) + "]"
	_, err = source.Upload{Files: files{"a.yaml": some, "b.yaml": some}}.Load(t.Context(), source.Options{MaxValues: 1000})
	wantError(t, err, fault.TooLarge, "b.yaml:1: with this document, the files have more than 1000 keys and values")
}

func TestAnArchivesAssetsAreNotKeptInMemory(t *testing.T) {
	contents := files{
		// This takes all the room in memory, so that Kustomize reads the files after it from the disk.
		"top/assets/icon":               strings.Repeat("x", 1<<20),
		"top/base/a.yaml":               configMap("a"),
		"top/deploy/kustomization.yaml": "resources: [../base/a.yaml]",
	}
	asset := strings.Repeat("pixels", 1<<19)
	for i := range 8 {
		contents[fmt.Sprint("top/assets/", i)] = asset
	}
	packed := pack(t, contents)

	before := heapInUse()
	tree := must.Get(source.FromArchive(t.Context(), bytes.NewReader(packed)))(t)
	defer tree.Close()
	if kept := heapInUse() - before; kept > 4<<20 {
		t.Errorf("the tree keeps %d MiB", kept>>20)
	}
	runtime.KeepAlive(contents)
	objects, err := tree.Load(t.Context(), []string{"deploy"}, source.Options{})
	wantObjects(t, objects, err, "base/a.yaml:1 a")
}

func wantWithheld(t *testing.T, err error, want string) {
	t.Helper()
	wantError(t, err, fault.Invalid, want)
	for _, spelling := range []string{"hunter2", "HUNTER2", "aHVudGVyM"} {
		if strings.Contains(fmt.Sprint(err), spelling) {
			t.Errorf("a secret is in the error: %v", err)
		}
	}
}

func TestHelmsErrorsWithholdValues(t *testing.T) {
	withHelm(t)
	for template, want := range map[string]string{
		"password: {{ .Values.starred }}":                   "unknown anchor (withheld) referenced",
		"{{ range .Values.plain }}{{ end }}":                "range can't iterate over (withheld)",
		"{{ range .Values.password | upper }}{{ end }}":     "shop/templates/settings.yaml:1",
		"{{ tpl (print `{{ ` .Values.plain) . }}":           "(withheld)",
		"{{ misspelt }}":                                    `function "misspelt" not defined`,
		"{{ mustToDate `2006` .Values.plain }}":             "error calling mustToDate",
		"{{ .Values.plain | b64enc }}: [":                   "YAML parse error on shop/templates/settings.yaml",
		"{ {{- .Values.plain }}: a}: b":                     "(withheld)",
		"{{ fail (print `too short: ` .Values.password) }}": "too short: (withheld)",
		`{{ required "set 'host' first" .Values.host }}`:    "set 'host' first",
	} {
		upload := source.Upload{Files: shopChart(files{
			"shop/values.yaml": "{starred: '*hunter2a', plain: hunter2b, password: hunter2c}", "shop/templates/settings.yaml": template,
		})}
		_, err := upload.Load(t.Context(), source.Options{})
		wantWithheld(t, err, want)
	}
}

func TestKustomizesErrorsWithholdValues(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {password: hunter2}}"
	replacement := func(field, options string) string {
		return "replacements: [{source: {kind: Secret, fieldPath: " + field + ", options: {" + options + "}}, " +
			"targets: [{select: {kind: Secret}, fieldPaths: [metadata.name]}]}]\n"
	}
	const listed, generated = "resources: [a.yaml]\n", "secretGenerator: [{name: a, envs: [a.env]}]\n"
	for kustomization, want := range map[string]string{
		listed + replacement("stringData.password", "delimiter: x, index: 3"): "out of bounds for value (withheld)",
		generated + replacement("data.KEY", "delimiter: '-', index: 3"):       "(withheld)",
		listed + replacement("stringData.password.deeper", ""):                "kustomize: ",
		"resources: [nameless.yaml]":                                          "missing metadata.name",
	} {
		upload := source.Upload{Files: files{
			"kustomization.yaml": kustomization, "a.yaml": secret, "a.env": "KEY=hunter2",
			"nameless.yaml": strings.Replace(secret, "name: a", "", 1),
		}}
		_, err := upload.Load(t.Context(), source.Options{})
		wantWithheld(t, err, want)
	}
}
