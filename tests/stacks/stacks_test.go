package stacks_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/functions/status"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

const kro = "kro.run/v1alpha1"

func testPublicExamples(u user) {
	t := u.t
	example := func(path string) string {
		return sandboxtest.SharedFile(t, "manifests/kro-examples/examples/kubernetes", path)
	}
	u.WriteFile(t, "postern.yaml", fmt.Sprintf(`version: 1
blueprints:
  shop:
    repo: acme/shop
    shared: [%q, %q]
    annotations: {%s: "{{ postern.namespace }}.example.com"}
    url: {output: url}
    patches:
      - {kind: WebApp, merge: {spec: {namespace: "{{ postern.namespace }}"}}}
`, example("webapp/rg.yaml"), example("job-example/rgd.yaml"), node.AddressAnnotation))

	var made []preview.Environment
	for _, pr := range []string{"1", "2"} {
		e := u.environment(0, "provision", "--blueprint", "shop", "--pr", pr, "--wait",
			"-f", example("webapp/instance.yaml"), "-f", example("job-example/instance.yaml"))
		made = append(made, e)
		if e.URL == nil || *e.URL != "http://"+e.Namespace+".example.com" || e.Outputs["availableReplicas"] != 1.0 {
			t.Errorf("it is ready with the URL %v and the outputs %v", e.URL, e.Outputs)
		}
		if deployments := u.list("apps/v1", "Deployment", e.Namespace); len(deployments) != 2 {
			t.Errorf("%s has %d Deployments", e.Namespace, len(deployments))
		}
	}
	escaped := append(u.list("apps/v1", "Deployment", "default"), u.list("networking.k8s.io/v1", "Ingress", "default")...)
	if len(escaped) > 0 {
		t.Errorf("the namespace default has %v", escaped)
	}
	u.expectStacks("ResourceGraphDefinition/job-deployment.kro.run 2 2 healthy", "ResourceGraphDefinition/webapp.kro.run 2 2 healthy")
	u.Run(t, "stacks", "remove", "ResourceGraphDefinition/webapp.kro.run").Expect(t, 1, "still in use", made[0].ID)

	u.environment(0, "teardown", made[0].ID)
	u.environment(0, "teardown", made[1].ID, "--wait")
	u.tickUntil(made[0].ID, preview.TornDown)
	u.expectStacks("ResourceGraphDefinition/job-deployment.kro.run 0 0 healthy", "ResourceGraphDefinition/webapp.kro.run 0 0 healthy")
	u.Run(t, "stacks", "remove", "ResourceGraphDefinition/webapp.kro.run").Expect(t, 0, "removed")
	sandboxtest.Eventually(t, func() error {
		u.Run(t, "tick").Expect(t, 0)
		if listed := u.Run(t, "stacks").Expect(t, 0, "job-deployment").Stdout; strings.Contains(listed, "webapp") {
			return fmt.Errorf("it is still listed:\n%s", listed)
		}
		return nil
	})
}

// expectStacks takes each one's name, instances, environments and health.
func (u user) expectStacks(want ...string) {
	u.t.Helper()
	var stacks status.Stacks
	u.Run(u.t, "stacks", "-o", "json").Expect(u.t, 0).Decode(u.t, &stacks)
	var got []string
	for _, s := range stacks.Items {
		instances := "-"
		if s.Instances != nil {
			instances = fmt.Sprint(*s.Instances)
		}
		got = append(got, fmt.Sprint(s.Name, " ", instances, " ", s.Environments, " ", s.Health, s.Reason))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		u.t.Error(diff)
	}
}

func testNestedDefinitions(u user) {
	t := u.t
	// The outer one comes first, so only the plan can have put them in order.
	u.WriteFile(t, "platform/nested.yaml", definition("Site", "host: string", `address: "${child.status.text}"`,
		`{apiVersion: kro.run/v1alpha1, kind: Page, metadata: {name: "${schema.metadata.name}"},
          spec: {text: "${schema.spec.host}"}}`)+noteDefinition("Page"))
	u.WriteFile(t, "postern.yaml", "version: 1\nshared: [platform]\ndefaultBlueprint: {url: {output: address, scheme: https}}\n")
	u.Stdin = instance("Site", "shop", `host: "pr-{{ postern.pr }}.example.com"`)
	provision := func(pr string, flags ...string) []string {
		return append([]string{"provision", "-f", "-", "--repo", "acme/nested", "--pr", pr}, flags...)
	}
	u.Run(t, provision("1", "--dry-run")...).Expect(t, 0, "create ResourceGraphDefinition/page", "create Site/shop")

	// The first is left to ticks, so it has to resume across calls.
	first := u.tickUntil(u.environment(0, provision("1")...).ID, preview.Ready)
	second := u.environment(0, provision("2", "--wait")...)
	for index, e := range []preview.Environment{first, second} {
		if host := fmt.Sprintf("pr-%d.example.com", index+1); e.Outputs["address"] != host || e.URL == nil || *e.URL != "https://"+host {
			t.Errorf("it has the URL %v and the outputs %v", e.URL, e.Outputs)
		}
	}
	u.environment(0, "teardown", first.ID, "--wait")
	u.expectStacks("ResourceGraphDefinition/page 1 1 healthy", "ResourceGraphDefinition/site 1 1 healthy")
	u.environment(0, "teardown", second.ID, "--wait")
	u.Run(t, "stacks", "remove", "ResourceGraphDefinition/page").Expect(t, 1, "in use by ResourceGraphDefinition/site")
}

func testSingletons(u user) {
	t := u.t
	share := func(text string) {
		u.WriteFile(t, "platform/database.yaml", singleton("Database", "replica", "text: follower", ", postern.dev/depends-on: Database/primary")+
			singleton("Database", "primary", "text: "+text, "")+noteDefinition("Database"))
	}
	share("small")
	gateways := []string{"--shared", "platform", "--tick-interval", "0", "--request-timeout", "5m"}
	first, second := u.Serve(t, gateways...), u.Serve(t, gateways...)
	request := func(pr int) preview.Request {
		files := map[string]string{"app.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}`}
		return preview.Request{Repo: "acme/singleton", PR: pr, Upload: source.Upload{Files: files}}
	}
	var all sync.WaitGroup
	for pr := 1; pr <= 10; pr++ {
		all.Go(func() {
			gateway := map[bool]*harness.Gateway{true: first, false: second}[pr%2 == 0]
			if reply, err := gateway.Try(t, http.MethodPost, "/v1/environments", request(pr)); err != nil || reply.Status != http.StatusAccepted {
				t.Errorf("pull request %d got %v: %v", pr, reply, err)
			}
		})
	}
	all.Wait()
	// Any one environment takes the stack on, and a tick then finishes the other nine.
	app := u.WriteFile(t, "app.yaml", request(1).Files["app.yaml"])
	u.With("POSTERN_SHARED", "platform").Run(t, "provision", "-f", app, "--repo", "acme/singleton", "--pr", "1", "--wait").Expect(t, 0)
	var page preview.Page
	sandboxtest.Eventually(t, func() error {
		second.Call(t, http.MethodPost, "/v1/tick", nil).Expect(t, http.StatusOK)
		first.Call(t, http.MethodGet, "/v1/environments", nil).Expect(t, http.StatusOK).Decode(t, &page)
		for _, e := range page.Items {
			if e.Status != preview.Ready {
				return fmt.Errorf("%s is %s: %s", e.ID, e.Status, e.Reason)
			}
		}
		return nil
	})
	u.expectStacks("ResourceGraphDefinition/database 2 10 healthy", "primary - 10 healthy", "replica - 10 healthy")

	share("large")
	first.Call(t, http.MethodPost, "/v1/environments", request(11)).Expect(t, http.StatusConflict, "drift", `-  text: small\n+  text: large`)
	update := request(11)
	update.UpdateSingletons = true
	first.Call(t, http.MethodPost, "/v1/environments", update)
	for _, e := range page.Items {
		second.Call(t, http.MethodDelete, "/v1/environments/"+e.ID, nil)
	}
	first.Call(t, http.MethodPost, "/v1/tick", nil).Expect(t, http.StatusOK)
	if databases := u.list(kro, "Database", ""); len(databases) != 2 || databases[0].GetNamespace() != u.Module.RegistryNamespace() ||
		fmt.Sprint(databases[0].Object["spec"]) != "map[text:large]" {
		t.Errorf("the singletons are %v", databases)
	}
}

func testKroMessages(u user) {
	u.WriteFile(u.t, "platform/broken.yaml", strings.Replace(noteDefinition("Broken"), "schema.spec.text", "schema.spec.misspelt", 1))
	u.Stdin = instance("Broken", "one", "text: hello")
	u.Run(u.t, "provision", "-f", "-", "--shared", "platform", "--key", "broken", "--wait").
		Expect(u.t, 1, "failed", "ResourceGraphDefinition/broken", "misspelt")
}

func testEscapingChild(u user) {
	elsewhere := u.Cluster.Namespace(u.t)
	leak := strings.Replace(noteDefinition("Leak"), `metadata: {name: "$`, `metadata: {namespace: `+elsewhere+`, name: "$`, 1)
	u.WriteFile(u.t, "platform/leak.yaml", leak)
	u.Stdin = instance("Leak", "one", "text: hello")
	u.Run(u.t, "provision", "-f", "-", "--shared", "platform", "--key", "leak", "--wait").
		Expect(u.t, 1, "failed", "ConfigMap/one in namespace "+elsewhere)

	u.Run(u.t, "teardown", "--key", "leak", "--wait").Expect(u.t, 0)
	for _, object := range u.list("v1", "ConfigMap", elsewhere) {
		if object.GetName() == "one" {
			u.t.Error("the child outlived its instance")
		}
	}
}

// To kro, a child with no readyWhen is ready once it exists.
func testFailingChild(u user) {
	u.WriteFile(u.t, "platform/worker.yaml", definition("Worker", "image: string", "",
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: worker},
        spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}},
          spec: {containers: [{name: main, image: "${schema.spec.image}"}]}}}}`))
	u.Stdin = instance("Worker", "one", fmt.Sprintf("image: %q", node.InvalidImage.Image()))
	u.Run(u.t, "provision", "-f", "-", "--shared", "platform", "--key", "worker", "--wait").
		Expect(u.t, 1, "Worker/one: Deployment/worker", "InvalidImageName")
}

func testPlanThroughKubectl(u user) {
	t := u.t
	u.WriteFile(t, "platform/memo.yaml", noteDefinition("Memo"))
	u.Stdin = instance("Memo", "one", "text: hello")
	kubectl := u.Postern
	kubectl.Binary = sandboxtest.Program(t, programs.Kubectl)
	kubectl.Stdin = u.Run(t, "plan", "-f", "-", "--shared", "platform", "--key", "memo", "-o", "yaml").Expect(t, 0).Stdout

	kubectl.Run(t, "apply", "--server-side", "-f", "-").
		Expect(t, 1, "resourcegraphdefinition.kro.run/memo serverside-applied", `no matches for kind "Memo"`)
	sandboxtest.Eventually(t, func() error {
		_, err := u.Cluster.Client.Resolve(t.Context(), schema.FromAPIVersionAndKind(kro, "Memo"))
		return err
	})
	kubectl.Run(t, "apply", "--server-side", "-f", "-").Expect(t, 0, "memo.kro.run/one serverside-applied")
}
