package preview_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/preview/source/chartrepo"
	"postern.dev/postern/internal/preview/source/chartrepo/chartrepotest"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

const (
	described = "apiVersion: v2\nname: shop\nversion: 1.0.0\n"
	// lookedUp fails as Bitnami's charts do, if an upgrade does not find its password.
	lookedUp = `{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}
{{- if and .Release.IsUpgrade (not $old) }}{{ fail "the password is lost" }}{{ end }}
{apiVersion: v1, kind: Secret, metadata: {name: db},
  data: {password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }} }}`
	madeAnew = `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: {{ randAscii 20 | quote }} }}`
)

var helmOnPath sync.Once

func newChartFixture(t *testing.T, bp blueprint.Blueprint, configure ...func(*preview.Options)) *fixture {
	folder := filepath.Dir(sandboxtest.Program(t, programs.Helm))
	// t.Setenv cannot be used in parallel tests.
	helmOnPath.Do(func() { must.Succeed(t, os.Setenv("PATH", folder+string(os.PathListSeparator)+os.Getenv("PATH"))) })
	return newFixture(t, bp, configure...)
}

func pushChart(sha string, templates ...string) preview.Request {
	request := push(1, sha)
	request.Files = map[string]string{"Chart.yaml": described}
	for i, template := range templates {
		request.Files[fmt.Sprintf("templates/%d.yaml", i)] = template
	}
	return request
}

// showing is a template of a ConfigMap, "shown", whose value is what a pipeline gives.
func showing(pipeline string) string {
	return `{apiVersion: v1, kind: ConfigMap, metadata: {name: shown}, data: {value: {{ ` + pipeline + ` | join " " | quote }} }}`
}

func (f *fixture) secretValue(namespace, name, key string) string {
	f.t.Helper()
	value := must.Get(base64.StdEncoding.DecodeString(f.field(namespace, secrets, name, "data."+key)))(f.t)
	if len(value) == 0 {
		f.t.Fatalf("Secret %s has no %s", name, key)
	}
	return string(value)
}

func TestAChartKeepsWhatItGeneratesAndKnowsItsRevision(t *testing.T) {
	server := chartrepotest.New(t)
	server.Publish("db", "1.0.0", map[string]string{
		"templates/db.yaml":        lookedUp,
		"templates/deep/down.yaml": showing("list .Chart.Version .Release.Revision .Release.IsInstall .Release.IsUpgrade"),
	})
	server.Publish("db", "1.1.0", nil)
	f := newChartFixture(t, blueprint.Blueprint{Helm: source.Helm{Repositories: []chartrepo.Repository{{URL: server.OCI}}}})
	request := func(sha, host string) preview.Request {
		r := pushChart(sha, madeAnew, `{{ $ca := genCAWithKey "ca" 9 (genPrivateKey "ecdsa") }}
{{ $pair := genSignedCertWithKey "`+host+`" nil nil 9 $ca (genPrivateKey "ecdsa") }}
{apiVersion: v1, kind: Secret, metadata: {name: tls}, data: {ca: {{ b64enc $ca.Cert }}, crt: {{ b64enc $pair.Cert }},
  key: {{ b64enc $pair.Key }} }}`)
		r.Files["Chart.yaml"] += "dependencies: [{name: db, version: 1.x, repository: '" + server.OCI + "'}]"
		r.Files["Chart.lock"] = "dependencies: [{name: db, version: 1.0.0, repository: '" + server.OCI + "'}]"
		return r
	}
	e := f.provision(request("a", "shop"))
	values := func() map[string]string {
		all := map[string]string{}
		for _, place := range []string{"db/password", "login/password", "tls/ca", "tls/crt", "tls/key"} {
			name, key, _ := strings.Cut(place, "/")
			all[place] = f.secretValue(e.Namespace, name, key)
		}
		return all
	}
	first := values()

	if again := f.provision(request("a", "shop")); !again.PushedAt.Equal(e.PushedAt) {
		t.Error("repeating the request was a push")
	}
	f.expectField(e.Namespace, configMaps, "shown", "data.value", "1.0.0 1 true false")

	f.provision(request("b", "shop"))
	f.expectField(e.Namespace, configMaps, "shown", "data.value", "1.0.0 2 false true")
	if !maps.Equal(first, values()) {
		t.Errorf("a push changed %v to %v", first, values())
	}

	f.provision(request("c", "store"))
	for place, value := range values() {
		if renewed := value != first[place]; renewed != strings.HasPrefix(place, "tls/") {
			t.Errorf("with a certificate for another name, %s is new: %t", place, renewed)
		}
	}
}

func TestLookupSeesOnlyWhatThePullRequestCouldHaveMade(t *testing.T) {
	f := newChartFixture(t, blueprint.Blueprint{
		CopySecrets: []string{"copied"}, ResourceQuota: map[string]any{"hard": map[string]any{"pods": "9"}},
	})
	system := f.module.SystemNamespace()
	f.create("", fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, system))
	f.create(system, secret("copied", "the operator's"))
	e := f.provision(push(1, "a", secret("own", "hunter2")))
	f.create(e.Namespace, secret("by-a-job", "made later"))

	f.provision(pushChart("b", `{{ $found := list }}
{{ range list (list "Secret" .Release.Namespace) (list "Secret" "") (list "Secret" "`+system+`")
  (list "ResourceQuota" .Release.Namespace) (list "Namespace" "") }}
{{ range (lookup "v1" (first .) (last .) "").items }}{{ $found = append $found .metadata.name }}{{ end }}{{ end }}
{{ $found = append $found (len (lookup "v1" "Secret" .Release.Namespace "copied")) }}
{{ $found = append $found (len (lookup "v1" "Secret" "`+system+`" "copied")) }}
{{ $found = append $found (len (lookup "v1" "Namespace" "" .Release.Namespace)) }}
{{ $found = append $found (len (lookup "example.com/v1" "Absent" .Release.Namespace "a")) }}
`+showing("$found")))
	f.expectField(e.Namespace, configMaps, "shown", "data.value", "by-a-job own by-a-job own 0 0 0 0")

	_, err := f.Provision(t.Context(), pushChart("c", `{{ fail (lookup "v1" "Secret" .Release.Namespace "by-a-job" | toJson) }}`))
	if err == nil || strings.Contains(err.Error(), base64.StdEncoding.EncodeToString([]byte("made later"))) {
		t.Errorf("got %v, want an error without the Secret's value", err)
	}
}

func TestAChartSeesItsClustersVersionAndAPIs(t *testing.T) {
	f := newChartFixture(t, blueprint.Blueprint{Drop: []string{"Absent"}, Helm: source.Helm{APIVersions: []string{"example.com/v2"}}})
	e := f.provision(pushChart("a", `{apiVersion: example.com/v1, kind: Absent, metadata: {name: a}}`,
		`{apiVersion: other.example.com/v1, kind: Absent, metadata: {name: a}}`,
		`{{ $all := .Capabilities.APIVersions }}`+showing(`list .Capabilities.KubeVersion.Minor
		($all.Has "networking.k8s.io/v1/Ingress") ($all.Has "policy/v1beta1") ($all.Has "example.com/v2")`)))
	f.expectField(e.Namespace, configMaps, "shown", "data.value", must.Get(f.cluster.Client.Version(t.Context()))(t).Minor+" true false true")
}

func TestAnUpgradeFindsASecretThatIsStillWaitingToBeWritten(t *testing.T) {
	f := newChartFixture(t, blueprint.Blueprint{})
	waiting := strings.Replace(lookedUp, "{name: db}", "{name: db, annotations: {postern.dev/depends-on: PersistentVolumeClaim/data}}", 1)
	e := f.provision(pushChart("a", waiting, strings.Replace(claim("data", "none", ""), "storageClassName: none", "volumeMode: Wrong", 1)))
	if f.get(e.Namespace, secrets, "db") != nil {
		t.Fatal("the Secret did not wait")
	}
	f.provision(pushChart("b", lookedUp))
	f.secretValue(e.Namespace, "db", "password")
}

// Plain manifests are stored just as the first release stored a chart's: with no release.
func TestAChartThatWasStoredWithoutAReleaseKeepsItsPasswords(t *testing.T) {
	f := newChartFixture(t, blueprint.Blueprint{})
	e := f.provision(push(1, "a", secret("db", "looked up"), secret("login", "made anew")))
	f.provision(pushChart("b", lookedUp, madeAnew, showing("list .Release.Revision .Release.IsUpgrade")))
	f.expectField(e.Namespace, configMaps, "shown", "data.value", "2 true")
	db, login := f.secretValue(e.Namespace, "db", "password"), f.secretValue(e.Namespace, "login", "password")
	if db != "looked up" || login != "made anew" {
		t.Errorf("the passwords are %q and %q", db, login)
	}
}

func TestABlueprintDeploysAPublishedChart(t *testing.T) {
	server := chartrepotest.New(t)
	server.Publish("shop", "1.0.0", map[string]string{"templates/a.yaml": showing("list .Values.image"), "values.yaml": "image: none"})
	f := newChartFixture(t, blueprint.Blueprint{}, func(o *preview.Options) {
		bp := o.Blueprints[""]
		bp.Helm.Chart = chartrepo.Chart{Repository: server.HTTP, Name: "shop", Version: "^1"}
		bp.Helm.Values = map[string]any{"image": "shop:{{ postern.sha }}"}
		o.Blueprints["shop"] = bp
	})
	request := preview.Request{Blueprint: "shop", Repo: "acme/shop", PR: 1, SHA: "abc"}
	f.expectField(f.provision(request).Namespace, configMaps, "shown", "data.value", "shop:abc")

	request.Files = map[string]string{"a.yaml": configMap("a", "1")}
	f.refuses(request, fault.Invalid, "deploys a published chart")
}

func TestADependencyThatCannotBeFetchedIsExplained(t *testing.T) {
	server := chartrepotest.New(t)
	f := newChartFixture(t, blueprint.Blueprint{})
	request := pushChart("a")
	request.Files["Chart.yaml"] += "dependencies: [{name: db, version: 2.x, repository: '" + server.HTTP + "'}]"
	f.refuses(request, fault.Invalid, `Chart.yaml: the dependency "db"`, "- url: "+server.HTTP)
	request.Files["Chart.lock"] = "dependencies: [{name: db, version: 1.0.0}]"
	f.refuses(request, fault.Invalid, "Chart.lock: out of date")
}
