package forges_test

import (
	"net/http"
	"testing"

	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/preview/forge/trigger"
)

func TestProvisionByBlueprintFetchesFromTheForge(t *testing.T) {
	onEachForge(t, func(t *testing.T, f *forgetest.Forge) {
		manual := trigger.Rules{Manual: true}
		s := newFixture(t, f, echo, notSweeping, blueprintSet{
			"own":     {PullRequests: manual},
			"central": {PullRequests: manual, ManifestRepo: "acme/platform", Ref: "stable/v2"},
			"astray":  {PullRequests: manual, ManifestRepo: "acme/platform", Ref: "gone"},
		})
		platform := f.Repo("acme/platform")
		platform.Branch("stable/v2", platform.Commit(settings("central")))

		files := settings("own")
		files["deploy/kustomization.yaml"] = "resources: [settings.yaml, ../base]"
		files["base/kustomization.yaml"] = "configMapGenerator: [{name: base, literals: [a=b]}]"
		files["docs/latest"] = forgetest.Link + "v2" // far from the manifests, so it does no harm
		pull := s.open(1, files, forgetest.PullState{Branch: "feat/a_b+c"})
		s.provision(`{"blueprint": "own", "pr": 1}`).Expect(t, http.StatusOK, "feat/a_b+c", `"name":"base-`)
		s.provision(`{"blueprint": "central", "pr": 1}`).Expect(t, http.StatusOK)
		s.now(s.serves("own", pull, "own", pull.Head()), s.serves("central", pull, "central", pull.Head()))
		s.provision(`{"blueprint": "own", "key": "demo", "dryRun": true, "sha": "`+pull.Head()+`"}`).Expect(t, http.StatusOK, `"name":"base-`)

		s.provision(`{"blueprint": "astray", "pr": 1}`).Expect(t, http.StatusNotFound, "gone of acme/platform does not exist")
		s.provision(`{"blueprint": "own", "pr": 99}`).Expect(t, http.StatusNotFound, "acme/shop#99 does not exist")
		pull.Push(forgetest.Files{"deploy/linked.yaml": forgetest.Link + "../other.yaml", "other.yaml": "{}"})
		s.provision(`{"blueprint": "own", "pr": 1}`).Expect(t, http.StatusBadRequest, "deploy/linked.yaml: links")
		pull.Push(forgetest.Files{"../outside.yaml": "{}"})
		s.provision(`{"blueprint": "own", "pr": 1}`).Expect(t, http.StatusBadRequest, "leads out of it")
		f.Intercept(forgetest.Maintenance(http.StatusServiceUnavailable))
		s.provision(`{"blueprint": "own", "pr": 1}`).Expect(t, http.StatusServiceUnavailable, "forge hub")
	})
}
