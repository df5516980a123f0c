package identity_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// exampleScripts gives the shell of each step or job of the examples for a gateway, by name.
func exampleScripts(t *testing.T) map[string]string {
	t.Helper()
	var (
		workflow struct {
			Jobs map[string]struct{ Steps []struct{ Name, Run string } }
		}
		pipeline map[string]struct{ Script []string }
	)
	for name, into := range map[string]any{"github-actions.yml": &workflow, "gitlab-ci.yml": &pipeline} {
		text := must.Get(os.ReadFile(sandboxtest.Repository(t, "examples", "ci", name)))(t)
		must.Succeed(t, yaml.Unmarshal(text, into))
		if strings.Contains(string(text), "secrets.") || strings.Contains(string(text), "KUBECONFIG") {
			t.Errorf("%s uses a lasting secret", name)
		}
	}
	scripts := map[string]string{}
	for _, step := range workflow.Jobs["preview"].Steps {
		scripts[step.Name] = step.Run
	}
	for name, job := range pipeline {
		scripts[name] = strings.Join(job.Script, "\n")
	}
	return scripts
}

// inGitHubJob serves tokens as an Actions runner does.
func inGitHubJob(t *testing.T, job harness.Postern, issuer *harness.Issuer) harness.Postern {
	t.Helper()
	claims := map[string]any{"sub": "repo:acme/shop:pull_request", "repository": "acme/shop", "repository_owner": "acme", "actor": "author"}
	runner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, err := issuer.Token(r.FormValue("audience"), claims)
		if err != nil || r.Header.Get("Authorization") != "Bearer of-this-job" || r.FormValue("api-version") != "2.0" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]string{"value": token})
	}))
	t.Cleanup(runner.Close)
	return job.With("ACTIONS_ID_TOKEN_REQUEST_URL", runner.URL+"/token?api-version=2.0").With("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "of-this-job")
}

func inGitLabJob(t *testing.T, job harness.Postern, issuer *harness.Issuer) harness.Postern {
	t.Helper()
	claims := map[string]any{"sub": "project_path:acme/shop", "project_path": "acme/shop", "namespace_path": "acme", "user_login": "author"}
	return job.With("POSTERN_ID_TOKEN", must.Get(issuer.Token("postern", claims))(t))
}

func TestTheCIExamplesRunWithOnlyTheJobsToken(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("jq"); err != nil {
		sandboxtest.Missing(t, "jq is not on PATH")
	}
	s, scripts := newSite(t), exampleScripts(t)
	for name, c := range map[string]struct {
		pr, provision, teardown string
		enter                   func(*testing.T, harness.Postern, *harness.Issuer) harness.Postern
	}{
		"github": {"4", "Provision", "Tear down", inGitHubJob},
		"gitlab": {"5", "preview", "stop-preview", inGitLabJob},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := harness.New(t).With("POSTERN_API_TOKEN", "").With("POSTERN_GATEWAY", s.URL).With("POSTERN_GATEWAY_CA", s.Certificate.CertFile)
			job.Run(t, "status").Expect(t, 3, "the token is missing")
			job.With("GITHUB_ACTIONS", "true").Run(t, "status").Expect(t, 3, "id-token: write")

			job = c.enter(t, job, s.issuer)
			job.WriteFile(t, "deploy/preview/app.yaml", files["app.yaml"])
			shell := job.With("PATH", filepath.Dir(job.Binary)+string(os.PathListSeparator)+os.Getenv("PATH"))
			for variables, value := range map[string]string{
				"REPO CI_PROJECT_PATH": "acme/shop", "PR CI_MERGE_REQUEST_IID": c.pr, "SHA CI_COMMIT_SHA": "8202758",
				"BRANCH CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": `-x "$(false)"`, "RUNNER_TEMP": job.Dir, "GITHUB_STEP_SUMMARY": "summary.md",
			} {
				for variable := range strings.FieldsSeq(variables) {
					shell = shell.With(variable, value)
				}
			}
			shell.Binary = "sh"

			shell.Run(t, "-ec", scripts[c.provision]).Expect(t, 0)
			var made struct{ ID string }
			must.Succeed(t, json.Unmarshal(must.Get(os.ReadFile(filepath.Join(job.Dir, "preview.json")))(t), &made))
			job.Run(t, "history", made.ID).Expect(t, 0, "ci:author", "create")
			job.Run(t, "provision", "-f", "deploy/preview", "--repo", "acme/docs", "--pr", "1").Expect(t, 1, "not a developer")
			shell.Run(t, "-ec", scripts[c.teardown]).Expect(t, 0, made.ID, "torn_down")
		})
	}
}
