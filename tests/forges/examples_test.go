package forges_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// ciScripts gives the shell of each step or job of the CI examples, by name.
func ciScripts(t *testing.T) map[string]string {
	t.Helper()
	var (
		workflow struct {
			Jobs map[string]struct{ Steps []struct{ Name, Run string } }
		}
		pipeline map[string]struct{ Script []string }
	)
	for name, into := range map[string]any{"github-actions.yml": &workflow, "gitlab-ci.yml": &pipeline} {
		if err := yaml.Unmarshal(readFile(t, sandboxtest.Repository(t, "examples", "ci", "no-gateway", name)), into); err != nil {
			t.Fatalf("%s: %v", name, err)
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

func TestTheCIExamplesRun(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("jq"); err != nil {
		sandboxtest.Missing(t, "jq is not on PATH")
	}
	const branch = `-x "$(false)"`
	scripts := ciScripts(t)
	for name, c := range map[string]struct{ provision, tick, teardown, report string }{
		"github": {"Provision", "Expire what is forgotten", "Tear down", "summary.md"},
		"gitlab": {"preview", "tick-previews", "stop-preview", "preview.env"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.OnCluster(t)
			for file, text := range web("one", goodContainer) {
				p.WriteFile(t, filepath.Join("deploy", "preview", filepath.Base(file)), text)
			}
			repo, shell := "acme/"+string(p.Module), p.With("PATH", filepath.Dir(p.Binary)+string(os.PathListSeparator)+os.Getenv("PATH"))
			for variables, value := range map[string]string{
				"REPO CI_PROJECT_PATH": repo, "PR CI_MERGE_REQUEST_IID": "4", "SHA CI_COMMIT_SHA": "8202758",
				"BRANCH CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": branch, "RUNNER_TEMP": p.Dir, "GITHUB_STEP_SUMMARY": "summary.md",
			} {
				for variable := range strings.FieldsSeq(variables) {
					shell = shell.With(variable, value)
				}
			}
			shell.Binary = "sh"

			shell.Run(t, "-ec", scripts[c.provision]).Expect(t, 0)
			var made preview.Environment
			if err := json.Unmarshal(readFile(t, filepath.Join(p.Dir, "preview.json")), &made); err != nil || made.Vars["branch"] != branch {
				t.Errorf("got %+v, %v", made, err)
			}
			if report := readFile(t, filepath.Join(p.Dir, c.report)); !strings.Contains(string(report), "http://pr-4.preview.example.com") {
				t.Errorf("%s has no link: %s", c.report, report)
			}
			shell.Run(t, "-ec", scripts[c.tick]).Expect(t, 0)
			shell.Run(t, "-ec", scripts[c.teardown]).Expect(t, 0, made.ID, "torn_down")
		})
	}
}
