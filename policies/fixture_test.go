package policies

import (
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"postern.dev/postern/policies/review"
)

var testTime = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func asFiles(texts map[string]string) Files {
	files := Files{}
	for name, text := range texts {
		files[name] = []byte(text)
	}
	return files
}

func compileFiles(texts map[string]string) (*Set, error) {
	bundle, err := ParseBundle(".", asFiles(texts))
	if err != nil {
		return nil, err
	}
	return Compile(Limits{}, bundle)
}

func mustCompile(t testing.TB, texts map[string]string) *Set {
	t.Helper()
	set, err := compileFiles(texts)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// inputOf prepares a request that is written in YAML.
func inputOf(t *testing.T, set *Set, cluster Cluster, request string) *Input {
	t.Helper()
	body, err := yaml.YAMLToJSON([]byte("request: " + request))
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := review.Parse(body)
	if err != nil {
		t.Fatal(err)
	}
	return set.NewInput(parsed, cluster, testTime)
}

// denials joins the messages and errors of every validator.
func denials(t *testing.T, set *Set, cluster Cluster, request string) string {
	t.Helper()
	in := inputOf(t, set, cluster, request)
	var lines []string
	for _, policy := range set.Policies {
		result, err := policy.Validate(t.Context(), in)
		if err != nil {
			lines = append(lines, "error: "+err.Error())
		}
		for _, violation := range result.Denials {
			lines = append(lines, strings.TrimSpace(violation.Message+" "+violation.Field))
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
