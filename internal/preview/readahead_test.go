package preview_test

import (
	"strings"
	"sync"
	"testing"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/sandbox/apiproxy"
)

func TestARepeatedPushRepairsDrift(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := push(1, "a", configMap("edited", "1"), configMap("deleted", "1"))
	namespace := f.provision(request).Namespace
	f.patch(namespace, configMaps, "edited", `{"data": {"value": "drift"}}`)
	f.remove(namespace, configMaps, "deleted")

	f.expect(f.provision(request), preview.Ready)
	f.expectField(namespace, configMaps, "edited", "data.value", "1")
	f.expectField(namespace, configMaps, "deleted", "data.value", "1")
}

func TestARepeatedPushDoesNotTrustWhatItReadBeforeAnotherOvertookIt(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := push(1, "a", configMap("settings", "1"))
	namespace := f.provision(request).Namespace

	// The repeat finds its objects in order, and only then does another push get in ahead of its commit.
	listed := make(chan struct{})
	noteListed := sync.OnceFunc(func() { close(listed) })
	overtake := sync.OnceValue(func() error {
		_, err := f.Provision(t.Context(), push(1, "b", configMap("settings", "2"), configMap("extra", "2")))
		return err
	})
	late := f.as(f.cluster)
	late.tap.SetHook(func(call apiproxy.Call, deliver func() int) bool {
		if strings.HasSuffix(call.Path, "/configmaps") {
			defer noteListed()
		}
		if call.Writes() {
			<-listed
			_ = overtake() // checked below
		}
		return deliver() != 0
	})
	late.provision(request)

	must.Succeed(t, overtake())
	f.expectField(namespace, configMaps, "extra", "data.value", "")
	f.expectField(namespace, configMaps, "settings", "data.value", "1")
}

func TestARepeatedPushWritesNothingAfterATeardownThatFollowsItsReading(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := push(1, "a", configMap("settings", "1"))
	made := f.provision(request)
	f.remove(made.Namespace, configMaps, "settings") // so that it has something to repair

	listed := make(chan struct{})
	late := f.interruptedBy(func() error {
		<-listed
		_, err := f.Teardown(t.Context(), made.ID)
		return err
	})
	noteListed := sync.OnceFunc(func() { close(listed) })
	late.tap.SetHook(func(call apiproxy.Call, deliver func() int) bool {
		if strings.HasSuffix(call.Path, "/configmaps") {
			defer noteListed()
		}
		return deliver() != 0
	})

	late.refuses(request, fault.Conflict, "torn down while this push was being planned")
	for _, write := range late.tap.TakeWrites() {
		if !strings.Contains(write.Path, f.module.SystemNamespace()) {
			t.Errorf("it wrote %s", write)
		}
	}
}
