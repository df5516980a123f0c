package load

import (
	"strings"
	"testing"
	"time"

	"postern.dev/postern/policies/bundle"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

var testTime = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func asFiles(texts map[string]string) bundle.Files {
	files := bundle.Files{}
	for name, text := range texts {
		files[name] = []byte(text)
	}
	return files
}

func compileFiles(texts map[string]string) (*policies.Set, error) {
	return compileWithin(policies.Limits{}, texts)
}

func compileWithin(limits policies.Limits, texts map[string]string) (*policies.Set, error) {
	parsed, err := Parse(".", asFiles(texts))
	if err != nil {
		return nil, err
	}
	return Compile(policies.Settings{Limits: limits}, parsed)
}

func mustCompile(t testing.TB, texts map[string]string) *policies.Set {
	t.Helper()
	set, err := compileFiles(texts)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// requestOf prepares a request that is written in YAML.
func requestOf(t *testing.T, cluster policies.Cluster, text string) *policies.Request {
	t.Helper()
	body := must.Get(yaml.YAMLToJSON([]byte("request: " + text)))(t)
	request := must.Get(policies.ParseReview(body))(t)
	request.Now = testTime
	request.SetCluster(t.Context(), cluster)
	return request
}

// denials joins the messages and errors of every validator.
func denials(t *testing.T, set *policies.Set, cluster policies.Cluster, request string) string {
	t.Helper()
	in := requestOf(t, cluster, request)
	var lines []string
	for _, policy := range set.Policies {
		result, err := policy.Run(t.Context(), policies.Validate, in)
		if err != nil {
			lines = append(lines, "error: "+err.Error())
		}
		for _, finding := range result.Findings {
			if finding.Denies() {
				lines = append(lines, strings.TrimSpace(finding.Message+" "+finding.Field))
			}
		}
	}
	return strings.Join(lines, "; ")
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}
