package preview_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/kubeclient"
)

func TestOldPodsDoNotMakeABadPushReady(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e := f.provision(push(1, "a", deployment("web", "nginx", "")))
	f.await(e.ID, preview.Ready)

	f.expect(f.provision(push(1, "b", deployment("web", node.NoImage.Image(), ""))), preview.Provisioning)
	f.await(e.ID, preview.Provisioning, "Deployment/web", "main", "ImagePullBackOff")
	f.advanceClock(13 * time.Minute)
	f.expect(f.status(e.ID), preview.Failed, "Deployment/web", "main", "ImagePullBackOff")
	f.cluster.Play(t, e.Namespace, node.Healthy)
	f.await(e.ID, preview.Ready)
}

func TestStatusNamesTheCause(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{ResourceQuota: map[string]any{"hard": map[string]any{"pods": "2"}}})
	e := f.provision(push(1, "a", deployment("hungry", node.OutOfMemory.Image(), ""), deployment("stuck", node.Unready.Image(), "")))
	f.await(e.ID, preview.Provisioning, "Deployment/hungry", "OOMKilled", "137")
	sandboxtest.Eventually(t, func() error {
		if pods := must.Get(f.objects(e.Namespace, "v1/Pod").Collect(t.Context(), kubeclient.ListOptions{}))(t); len(pods) != 2 {
			return fmt.Errorf("there are %d pods", len(pods))
		}
		return nil
	})
	f.provision(push(1, "b", deployment("extra", "nginx", ""),
		deployment("hungry", node.OutOfMemory.Image(), ""), deployment("stuck", node.Unready.Image(), "")))
	f.await(e.ID, preview.Provisioning, "Deployment/extra", "exceeded quota")

	f.advanceClock(31 * time.Minute)
	for _, object := range f.status(e.ID).Objects {
		if object.Kind == "Deployment" && object.Status != preview.Failed {
			t.Errorf("%s is still %s: %s", object, object.Status, object.Reason)
		}
	}
}

func TestStatusTakesAFewListsHoweverManyObjects(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	manifests := []string{deployment("a", node.Pending.Image(), ""), deployment("b", node.Pending.Image(), "")}
	for index := range 20 {
		manifests = append(manifests, configMap(fmt.Sprint("settings-", index), "1"))
	}
	e := f.provision(push(1, "a", manifests...))
	f.tap.Take()
	f.expect(f.status(e.ID), preview.Provisioning)
	// The record, the namespace, two kinds, and pods, ReplicaSets and Events.
	if calls := f.tap.Take(); len(calls) != 7 {
		t.Errorf("status made the calls %v", calls)
	}
}

func TestANamespaceDeletedByHandFailsAndIsRestored(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e := f.provision(push(1, "a", configMap("settings", "1")))
	f.remove("", namespaces, e.Namespace)
	sandboxtest.Eventually(t, func() error {
		gone := f.get("", namespaces, e.Namespace) == nil
		f.expect(f.status(e.ID), preview.Failed, "was deleted by someone else")
		if !gone {
			return fmt.Errorf("%s is still there", e.Namespace)
		}
		return nil
	})
	f.tick()
	f.expect(f.status(e.ID), preview.Ready)
}

// restricted gives a process whose account has the records, the namespaces, and one role that it may bind.
func (f *fixture) restricted(binds bool) *fixture {
	name, home := string(f.module), f.module.SystemNamespace()
	const rbac, verbs = "rbac.authorization.k8s.io", "verbs: [get, list, create, update, patch, delete]"
	subject := fmt.Sprintf("subjects: [{kind: ServiceAccount, name: provisioner, namespace: %s}]", home)
	if f.get("", namespaces, home) == nil {
		f.create("", fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, home))
	}
	f.create(home, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: provisioner}}`)
	for _, object := range [][3]string{
		{"ClusterRole", name + "-inside", `rules: [{apiGroups: ["", apps, ` + rbac + `],
		  resources: [configmaps, secrets, pods, events, deployments, replicasets, rolebindings], ` + verbs + `}]`},
		{"ClusterRole", name, `rules: [{apiGroups: [""], resources: [namespaces], ` + verbs + `},
		  {apiGroups: [` + rbac + `], resources: [rolebindings], verbs: [create]},
		  {apiGroups: [` + rbac + `], resources: [clusterroles], verbs: [bind], resourceNames: [` + name + `-inside]}]`},
		{"ClusterRoleBinding", name, `roleRef: {kind: ClusterRole, name: ` + name + `}, ` + subject},
	} {
		f.create("", fmt.Sprintf(`{apiVersion: %s/v1, kind: %s, metadata: {name: %s}, %s}`, rbac, object[0], object[1], object[2]))
		f.removeAfter(rbac+"/v1/"+object[0], object[1])
	}
	f.create(home, fmt.Sprintf(`{apiVersion: %s/v1, kind: RoleBinding, metadata: {name: records},
	  roleRef: {kind: ClusterRole, name: %s-inside}, %s}`, rbac, name, subject))
	limited := *f
	if binds {
		account := must.Get(apply.ParseSubject("system:serviceaccount:" + home + ":provisioner"))(f.t)
		limited.options.Grant = apply.Grant{ClusterRole: name + "-inside", Subject: account}
	}
	process := limited.as(f.cluster.As(f.t, f.cluster.Token(f.t, home, "provisioner")))
	sandboxtest.Eventually(f.t, func() error {
		_, err := process.Tick(f.t.Context())
		return err
	})
	return process
}

func TestAForbiddenTokenReadsAsFailed(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	limited := f.restricted(false)
	e := f.expect(f.provision(push(1, "a", configMap("settings", "1"))), preview.Ready)
	f.expect(limited.status(e.ID), preview.Failed, "forbidden")

	own := f.expect(limited.provision(push(2, "a", configMap("settings", "1"))), preview.Failed, "ConfigMap/settings", "forbidden")
	f.expect(limited.status(own.ID), preview.Failed, "forbidden")
	limited.teardown(own.ID)
	if f.get("", namespaces, own.Namespace).GetDeletionTimestamp() == nil {
		t.Error("an environment that could not be written cannot be torn down either")
	}
}

func TestAnAccountBindsItsOwnRightsInEachNamespace(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{}).restricted(true)
	request := push(1, "a", configMap("settings", "1"), deployment("web", "nginx", ""))
	request.DryRun = true
	f.provision(request)
	request.DryRun = false
	e := f.provision(request)
	if writes := inNamespace(f.tap.TakeWrites(), e.Namespace); writes[0] != "POST rolebindings" {
		t.Errorf("the writes began with %v", writes)
	}
	f.await(e.ID, preview.Ready)

	f.remove(e.Namespace, "rbac.authorization.k8s.io/v1/RoleBinding", apply.GrantBinding)
	sandboxtest.Eventually(t, func() error { return differs(f.status(e.ID), preview.Failed, "forbidden") })
	f.tick()
	f.expect(f.status(e.ID), preview.Ready)

	f.teardown(e.ID)
	f.await(e.ID, preview.TornDown)
	if actions := f.tick(); actions != "" {
		t.Errorf("after the teardown, tick did %q", actions)
	}
}

func TestACachedStatusNeverOutlastsAWriteOrItsAge(t *testing.T) {
	redis := sandboxtest.Redis(t)
	f := newFixture(t, blueprint.Blueprint{}, func(o *preview.Options) {
		o.Cache, o.StatusMaxAge = must.Get(cache.Open(cache.Options{URL: redis.URL, Module: string(o.Module)}))(t), time.Hour
		sandboxtest.Cleanup(t, func(context.Context) error { return o.Cache.Close() })
	})
	other := f.as(f.cluster)
	e := f.provision(push(1, "a", secret("login", "hunter2")))
	sandboxtest.Eventually(t, func() error { // a busy machine can make Redis miss its deadline
		f.status(e.ID)
		other.tap.Take()
		other.expect(other.status(e.ID), preview.Ready)
		if len(other.tap.Take()) != 1 {
			return fmt.Errorf("a cached status read more than the record")
		}
		return nil
	})
	f.provision(push(1, "b", configMap("settings", "1")))
	if objects := other.status(e.ID).Objects; objects[0].Name != "settings" {
		t.Errorf("after a push the objects are %v", objects)
	}
	f.remove(e.Namespace, configMaps, "settings")
	f.advanceClock(2 * time.Hour)
	f.expect(other.status(e.ID), preview.Failed)
	f.teardown(e.ID)
	f.expect(other.status(e.ID), preview.Deleting)
}

func TestListingPagesFiltersAndReadsNoPlan(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	for pr, repo := range []string{"acme/shop", "acme/blog", "acme/shop", "Acme/Shop"} {
		request := push(pr+1, "a", configMap("settings", "1"))
		request.Repo = repo
		if e := f.provision(request); pr == 2 {
			f.teardown(e.ID)
		}
	}
	f.tap.Take()
	list := func(query preview.Query) (listed string) {
		for {
			page := must.Get(f.List(t.Context(), query))(t)
			for _, e := range page.Items {
				listed += fmt.Sprintf("%d:%t ", e.PR, e.Status == preview.Ready)
			}
			query.Continue = page.Continue
			if page.Continue == "" {
				return listed
			}
			listed += "| "
		}
	}
	for query, want := range map[preview.Query]string{
		{Limit: 3}:                      "2:true 1:true 3:false | 4:true ",
		{Repo: "ACME/shop"}:             "1:true 3:false 4:true ",
		{Repo: "acme/shop", Live: true}: "1:true 4:true ",
		{Blueprint: "other"}:            "",
	} {
		if got := list(query); got != want {
			t.Errorf("%+v lists %q, want %q", query, got, want)
		}
	}
	if calls := fmt.Sprint(f.tap.Take()); strings.Contains(calls, "plan.") {
		t.Errorf("listing read a plan: %s", calls)
	}
	_, err := f.List(t.Context(), preview.Query{Continue: "nonsense"})
	expectFault(t, err, fault.Invalid, "continue")
	_, err = f.Status(t.Context(), "../secrets")
	expectFault(t, err, fault.Invalid, "not an environment's id")
	_, err = f.Status(t.Context(), "unknown")
	expectFault(t, err, fault.NotFound, "unknown")
}
