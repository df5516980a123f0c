package generated_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/source/generated"
)

const checksumPadding = "0123456789abcdef0123456789abcdef"

// render fills in RANDOM, and CHECKSUM with one that follows from it.
func render(t *testing.T, manifests, random string) (objects []map[string]any) {
	text := strings.NewReplacer("RANDOM", random, "CHECKSUM", checksumPadding+random).Replace(manifests)
	for _, doc := range must.Get(document.Parser{}.Parse("test.yaml", []byte(text)))(t) {
		objects = append(objects, doc.Object().Object)
	}
	return objects
}

func TestGeneratedValuesAreKeptAndWrittenTextIsNot(t *testing.T) {
	const (
		secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {"
		config = "{kind: ConfigMap, metadata: {name: c}, data: {"
		pods   = "\n---\n{kind: Deployment, metadata: {name: web}, spec: {template: {metadata: {annotations: {"
	)
	// In want, the previous push's value is RANDOM and the new one is bbbbbbbb.
	for name, test := range map[string]struct{ before, now, want string }{
		"a password":  {before: secret + "a: RANDOM}}", now: secret + "a: RANDOM}}"},
		"a new use":   {before: secret + "a: RANDOM}}", now: secret + "a: RANDOM, url: 'db://u:RANDOM@db/x'}}"},
		"a new value": {before: secret + "a: x}}", now: secret + "a: x, b: RANDOM}}", want: secret + "a: x, b: bbbbbbbb}}"},
		"an edited file": {
			before: config + `f: "a: 1\npass: RANDOM\n"}}`, now: config + `f: "b: 2\na: 3\npass: RANDOM\nc: 4"}}`,
		},
		"an edited line": {before: secret + "u: 'db://u:RANDOM@db/one'}}", now: secret + "u: 'db://u:RANDOM@other/two'}}"},
		"a moved variable": {
			before: "{kind: Pod, metadata: {name: p}, env: [{name: A, value: RANDOM}]}",
			now:    "{kind: Pod, metadata: {name: p}, env: [{name: B, value: b}, {name: A, value: RANDOM}]}",
		},
		"a name and what refers to it": {
			before: config + "job: run-RANDOM}}\n---\n{kind: Job, metadata: {name: run-RANDOM}}",
			now:    config + "job: run-RANDOM}}\n---\n{kind: Job, metadata: {name: run-RANDOM}}",
			want:   config + "job: run-bbbbbbbb}}\n---\n{kind: Job, metadata: {name: run-bbbbbbbb}}",
		},
		"a checksum, but no other annotation of a pod": {
			before: secret + "a: RANDOM}}" + pods + "sum: CHECKSUM, roll: x-RANDOM}}}}}",
			now:    secret + "a: RANDOM}}" + pods + "sum: CHECKSUM, roll: x-RANDOM}}}}}",
			want:   secret + "a: RANDOM}}" + pods + "sum: CHECKSUM, roll: x-bbbbbbbb}}}}}",
		},
		"the checksum of what has changed": {
			before: secret + "a: RANDOM}}" + pods + "sum: CHECKSUM}}}}}",
			now:    secret + "a: RANDOM, b: b}}" + pods + "sum: CHECKSUM}}}}}",
			want:   secret + "a: RANDOM, b: b}}" + pods + "sum: " + checksumPadding + "bbbbbbbb}}}}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if test.want == "" {
				test.want = test.now
			}
			objects := render(t, test.now, "bbbbbbbb")
			must.Succeed(t, generated.Keep(objects, render(t, test.now, "cccccccc"), render(t, test.before, "aaaaaaaa")))
			if diff := cmp.Diff(render(t, test.want, "aaaaaaaa"), objects); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTheTimeIsNotKept(t *testing.T) {
	const manifest = "{kind: ConfigMap, metadata: {name: c}, data: {at: '2026-12-29T10:00:RANDOMZ'}}"
	objects := render(t, manifest, "30")
	must.Succeed(t, generated.Keep(objects, render(t, manifest, "31"), render(t, manifest, "01")))
	if diff := cmp.Diff(render(t, manifest, "30"), objects); diff != "" {
		t.Error(diff)
	}
}

func TestAPasswordOfAnyBytesIsKept(t *testing.T) {
	secret := func(value string) []map[string]any {
		data := map[string]any{"password": base64.StdEncoding.EncodeToString([]byte(value))}
		return []map[string]any{{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": "db"}, "data": data}}
	}
	bytes := rapid.SliceOfN(rapid.SampledFrom([]byte("ab1 \"'-\n\xff")), 1, 2)
	for seed := range 2000 {
		// The ends may agree by chance, and a line may break anywhere.
		value := func(n int, middle string) string {
			return string(bytes.Example(6*seed+2*n)) + middle + string(bytes.Example(6*seed+2*n+1))
		}
		previous, objects := value(0, "previous"), secret(value(1, "first"))
		must.Succeed(t, generated.Keep(objects, secret(value(2, "second")), secret(previous)))
		if diff := cmp.Diff(secret(previous), objects); diff != "" {
			t.Fatalf("%q, %q and %q: %s", previous, value(1, "first"), value(2, "second"), diff)
		}
	}
}
