package preview_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// A stackFixture shares a CRD of Widgets. Stacks with kro are tested in tests/stacks.
type stackFixture struct {
	*fixture
	file, group, definition string
}

func newStackFixture(t *testing.T) stackFixture {
	t.Helper()
	file := filepath.Join(t.TempDir(), "shared.yaml")
	f := stackFixture{fixture: newFixture(t, blueprint.Blueprint{Shared: []string{file}}), file: file}
	f.group = string(f.module) + ".example.com"
	f.definition = "CustomResourceDefinition/widgets." + f.group
	f.removeAfter(crds, "widgets."+f.group)
	f.share(widgetCRD(f.group))
	return f
}

func (f stackFixture) share(manifests ...string) {
	f.t.Helper()
	must.Get(0, os.WriteFile(f.file, []byte(strings.Join(manifests, "\n---\n")), 0o600))(f.t)
}

func (f stackFixture) ready(pr int, manifests ...string) preview.Environment {
	f.t.Helper()
	return f.await(f.provision(push(pr, "a", manifests...)).ID, preview.Ready)
}

func (f stackFixture) expectKept(name string, texts ...string) {
	f.t.Helper()
	_, err := f.RemoveShared(f.t.Context(), "", name)
	expectFault(f.t, err, fault.Conflict, texts...)
}

func TestADefinitionIsRemovedOnlyOnRequestAndWhenUnused(t *testing.T) {
	f := newStackFixture(t)
	e := f.ready(1, widget(f.group, "one"))
	f.expectKept(f.definition, e.ID)
	elsewhere := f.cluster.Namespace(t)
	f.create(elsewhere, widget(f.group, "by-hand"))
	f.teardown(e.ID)
	f.tick()
	f.expectKept(f.definition, "1 of kind Widget")

	f.remove(elsewhere, f.group+"/v1/Widget", "by-hand")
	must.Get(f.RemoveShared(t.Context(), "", f.definition))(t)
	sandboxtest.Eventually(t, func() error {
		f.tick()
		if len(f.stored("stack.")) > 0 {
			return fmt.Errorf("%v are left", f.stored("stack."))
		}
		return nil
	})
	if f.get("", crds, "widgets."+f.group) != nil || len(f.stored("manifest.")) > 0 {
		t.Error("the record has gone, but not the CRD or its manifest")
	}
}

func TestADefinitionThatWasThereBeforeIsUsedAndLeftAlone(t *testing.T) {
	f := newStackFixture(t)
	f.create("", widgetCRD(f.group))
	f.teardown(f.ready(1, widget(f.group, "one")).ID)
	f.expectKept(f.definition, "not made by Postern")
	f.expectField("", crds, "widgets."+f.group, "metadata.labels", "")
}

func TestARemovalFrozenAtAnyWriteCannotTakeAProvisionsDefinition(t *testing.T) {
	// The writes are the proposal, the decision, the delete and the record's removal.
	for nth := 1; nth <= 4; nth++ {
		t.Run(fmt.Sprint("write ", nth), func(t *testing.T) {
			f := newStackFixture(t)
			f.teardown(f.ready(1, widget(f.group, "one")).ID)
			var e preview.Environment
			reached := f.interrupt(nth, func() { e = f.ready(2, widget(f.group, "two")) }, func(ctx context.Context, process *fixture) {
				for gone := false; !gone && ctx.Err() == nil; {
					gone, _ = process.RemoveShared(ctx, "", f.definition)
				}
			})
			if !reached {
				t.Fatal("the removal never got there")
			}
			f.expect(f.status(e.ID), preview.Ready)
			f.expectField("", crds, "widgets."+f.group, "metadata.deletionTimestamp", "")
		})
	}
}

func TestOlderEnvironmentsDoNotUndoANewerDefinition(t *testing.T) {
	f := newStackFixture(t)
	older := f.ready(1, widget(f.group, "one"))
	f.share(strings.Replace(widgetCRD(f.group), "plural: widgets", "plural: widgets, categories: [previews]", 1))
	f.ready(2, widget(f.group, "two"))
	f.await(older.ID, preview.Ready)
	f.expectField("", crds, "widgets."+f.group, "spec.names.categories", "[previews]")

	f.patch("", crds, "widgets."+f.group, `{"spec": {"names": {"categories": null}}}`)
	f.await(older.ID, preview.Ready)
	f.expectField("", crds, "widgets."+f.group, "spec.names.categories", "[previews]")
}

func TestASingletonKeepsItsKeyAndItsSecrets(t *testing.T) {
	f := newStackFixture(t)
	keyed := func(name, key, password string) string {
		return strings.Replace(secret(name, password), "name: "+name, "name: "+name+", annotations: {postern.dev/singleton: "+key+"}", 1)
	}
	f.share(keyed("login", "admin", "hunter2"))
	f.ready(1, configMap("settings", "1"))
	f.tap.Take()

	request := push(2, "a", configMap("settings", "1"))
	f.share(keyed("login", "admin", "letmein"))
	err := f.refusal(request, fault.Conflict, "drift", `"admin"`)
	if strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "letmein") {
		t.Errorf("the drift shows a password: %v", err)
	}
	f.share(keyed("renamed", "admin", "hunter2"))
	f.refuses(request, fault.Conflict, "belongs to Secret/login")
	f.share(keyed("login", "other", "hunter2"))
	f.refuses(request, fault.Conflict, `already the singleton with the key "admin"`)
	f.expectNoWrites()
}

func TestOneBlueprintCannotOverwriteAnothersDefinition(t *testing.T) {
	f := newStackFixture(t)
	copied := filepath.Join(t.TempDir(), "copy.yaml")
	for name, file := range map[string]string{"shop": f.file, "blog": f.file, "wiki": copied} {
		bp := f.options.Blueprints[""]
		bp.Shared = []string{file}
		f.options.Blueprints[name] = bp
	}
	f.fixture = f.as(f.cluster)
	version := func(category string) string {
		return strings.Replace(widgetCRD(f.group), "plural: widgets", "plural: widgets, categories: ["+category+"]", 1)
	}
	request := func(name string) preview.Request {
		r := push(1, "a", widget(f.group, "one"))
		r.Blueprint, r.Repo = name, "acme/"+name
		return r
	}
	deploy := func(r preview.Request, category string) {
		t.Helper()
		f.await(f.provision(r).ID, preview.Ready)
		f.expectField("", crds, "widgets."+f.group, "spec.names.categories", "["+category+"]")
	}
	f.share(version("first"))
	must.Succeed(t, os.WriteFile(copied, []byte(version("first")), 0o600))
	deploy(request("shop"), "first")
	deploy(request("wiki"), "first")
	f.share(version("second"))
	deploy(request("shop"), "second")
	f.share(version("third"))
	deploy(request("blog"), "third")

	f.tap.Take()
	f.refuses(request("wiki"), fault.Conflict, "drift", f.definition, "blueprint shop", "blueprint wiki", "- third")
	f.expectNoWrites()

	takeOver := request("wiki")
	takeOver.UpdateSingletons = true
	deploy(takeOver, "first")
	f.refuses(request("shop"), fault.Conflict, "from blueprint wiki, than blueprint shop")

	must.Succeed(t, os.WriteFile(copied, []byte(strings.ReplaceAll(version("first"), "widgets", "gadgets")), 0o600))
	f.refuses(request("wiki"), fault.Conflict, "cannot define the kind Widget", "stacks remove "+f.definition)
}

func TestATickNamesTheSharedObjectThatItRepairs(t *testing.T) {
	f := newStackFixture(t)
	f.share(configMap("flags", "1"))
	e := f.ready(1, configMap("settings", "1"))
	f.remove(f.module.RegistryNamespace(), "v1/ConfigMap", "flags")
	for _, want := range []string{e.ID + ": repaired the shared ConfigMap/flags", ""} {
		if got := f.tick(); got != want {
			t.Errorf("tick did %q, want %q", got, want)
		}
	}
}
