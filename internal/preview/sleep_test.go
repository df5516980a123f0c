package preview_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
)

const (
	ingresses      = "networking.k8s.io/v1/Ingress"
	endpointSlices = "discovery.k8s.io/v1/EndpointSlice"

	shopIngress = `
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, annotations: {example.com/login: required}}
spec:
  rules:
    - host: shop.example.com
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}]}`

	otherWorkloads = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: database}
spec:
  replicas: 2
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector: {matchLabels: {app: database}}
  template: {metadata: {labels: {app: database}}, spec: {containers: [{name: main, image: database}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: main, image: agent}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "0 0 1 1 *"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: report}]}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
---
{apiVersion: v1, kind: Pod, metadata: {name: shell}, spec: {containers: [{name: main, image: shell}]}}`
)

// withPage gives an address that is only written down: nothing connects to it.
func withPage(o *preview.Options) {
	o.WaitingPage = func(context.Context) (netip.AddrPort, error) { return netip.ParseAddrPort("192.0.2.7:8081") }
}

func (f *fixture) readyShop() preview.Environment {
	f.t.Helper()
	return f.await(f.provision(push(1, "a", deployment("web", "web", ""), shopIngress)).ID, preview.Ready)
}

func (f *fixture) sleep(id string) preview.Environment {
	f.t.Helper()
	return f.expect(must.Get(f.Sleep(f.t.Context(), id))(f.t), preview.Asleep)
}

func (f *fixture) wake(id string) preview.Environment {
	f.t.Helper()
	return must.Get(f.Wake(f.t.Context(), id))(f.t)
}

func (f *fixture) expectBackend(e preview.Environment, service string) {
	f.t.Helper()
	if rules := f.field(e.Namespace, ingresses, "web", "spec.rules"); !strings.Contains(rules, "name:"+service+" ") {
		f.t.Fatalf("the Ingress does not lead to %s: %s", service, rules)
	}
}

// expectSettled ticks, and checks that the shop's objects are what its record says, be that asleep or awake.
func (f *fixture) expectSettled(id string) preview.Status {
	f.t.Helper()
	f.tick()
	e := f.status(id)
	replicas, backend, family := "0", "postern-asleep", "IPv4"
	if e.Status != preview.Asleep {
		e = f.await(id, preview.Ready)
		replicas, backend, family = "1", "web", ""
	}
	f.expectField(e.Namespace, deployments, "web", "spec.replicas", replicas)
	f.expectField(e.Namespace, endpointSlices, "postern-asleep", "addressType", family)
	f.expectBackend(e, backend)
	return e.Status
}

func TestSleepStopsEveryWorkloadAndWakeRestoresThem(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e := f.provision(push(1, "a", deployment("web", "web", ""), otherWorkloads, claim("data", "standard", ""), job("seed", "seed")))
	f.await(e.ID, preview.Ready)
	claimUID, jobUID := f.field(e.Namespace, claims, "data", "metadata.uid"), f.field(e.Namespace, jobs, "seed", "metadata.uid")
	expectFields := func(want string) {
		t.Helper()
		got := fmt.Sprint([]string{
			f.field(e.Namespace, deployments, "web", "spec.replicas"),
			f.field(e.Namespace, "apps/v1/StatefulSet", "database", "spec.replicas"),
			f.field(e.Namespace, "apps/v1/StatefulSet", "database", "spec.persistentVolumeClaimRetentionPolicy.whenScaled"),
			f.field(e.Namespace, "batch/v1/CronJob", "report", "spec.suspend"),
			f.field(e.Namespace, "apps/v1/DaemonSet", "agent", "spec.template.spec.nodeSelector"),
		})
		if got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	const stopped = "[0 0 Retain true map[postern.dev/asleep:true]]"

	f.sleep(e.ID)
	expectFields(stopped)
	if pod := f.get(e.Namespace, "v1/Pod", "shell"); pod != nil && pod.GetDeletionTimestamp() == nil {
		t.Error("the bare Pod still runs")
	}
	f.tap.TakeWrites()
	f.tick()
	f.sleep(e.ID)
	f.expectNoWrites()

	f.patch(e.Namespace, deployments, "web", `{"spec": {"replicas": 3}}`)
	f.tick()
	expectFields(stopped)

	f.wake(e.ID)
	f.await(e.ID, preview.Ready)
	expectFields("[1 2 Delete false ]")
	f.expectField(e.Namespace, claims, "data", "metadata.uid", claimUID)
	f.expectField(e.Namespace, jobs, "seed", "metadata.uid", jobUID)
}

func TestAnIdleEnvironmentSleepsUntilAPushAndEachWakeRestartsTheClock(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{Sleep: blueprint.Sleep{After: metav1.Duration{Duration: 4 * time.Hour}}}, withPage)
	id := f.readyShop().ID
	expectAfter := func(wait time.Duration, want preview.Status) {
		t.Helper()
		f.advanceClock(wait)
		if got := f.expectSettled(id); got != want {
			t.Fatalf("it is %s, want %s", got, want)
		}
	}

	expectAfter(3*time.Hour, preview.Ready)
	f.wake(id)
	expectAfter(3*time.Hour, preview.Ready)
	expectAfter(time.Hour, preview.Asleep)
	f.provision(push(1, "b", deployment("web", "web", ""), shopIngress))
	expectAfter(3*time.Hour, preview.Ready)

	f.teardown(id)
	_, err := f.Wake(t.Context(), id)
	expectFault(t, err, fault.Conflict, "torn down")
	_, err = f.Sleep(t.Context(), id)
	expectFault(t, err, fault.Conflict, "torn down")
}

func TestAVisitWakesAndTheRouteComesBackOnlyWithTheApplication(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	catchAll := f.provision(push(1, "a", strings.Replace(shopIngress, "shop.example.com", `"*.example.com"`, 1)))
	f.sleep(catchAll.ID)
	e := f.await(f.provision(push(2, "a", deployment("web", "web", ""), shopIngress)).ID, preview.Ready)
	if url := f.sleep(e.ID).URL; url == nil || *url != "http://shop.example.com" {
		t.Errorf("asleep, the URL is %v", url)
	}
	f.expectBackend(e, "web") // this process has no waiting page

	withPage(&f.options)
	gateway := f.as(f.cluster)
	gateway.expectSettled(e.ID)
	f.expectSettled(e.ID)
	if annotation := f.get(e.Namespace, ingresses, "web").GetAnnotations()["example.com/login"]; annotation != "required" {
		t.Errorf("the login's annotation is %q", annotation)
	}

	_, err := gateway.WakeByHost(t.Context(), "shop.example.org")
	expectFault(t, err, fault.NotFound)
	_, err = gateway.WakeByKey(t.Context(), e.ID, "wrong")
	expectFault(t, err, fault.NotFound)
	f.expect(f.status(e.ID), preview.Asleep)

	f.expect(must.Get(gateway.WakeByHost(t.Context(), "shop.example.com"))(t), preview.Provisioning, "Deployment/web")
	f.expectBackend(e, "postern-asleep")
	if got := f.expectSettled(e.ID); got != preview.Ready {
		t.Errorf("after the visit it is %s", got)
	}

	f.expect(f.status(catchAll.ID), preview.Asleep)
	if woken := must.Get(gateway.WakeByHost(t.Context(), "other.example.com"))(t); woken.ID != catchAll.ID {
		t.Errorf("a host that only the wildcard covers woke %s", woken.ID)
	}
}

func TestASleepOrAWakeThatIsKilledOrOvertakenAtAnyWriteConverges(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{}, withPage)
	id := f.readyShop().ID
	sleep := func(ctx context.Context, process *fixture) { _, _ = process.Sleep(ctx, id) }
	wake := func(ctx context.Context, process *fixture) { _, _ = process.Wake(ctx, id) }
	expect := func(what string, nth int, want preview.Status) {
		t.Helper()
		if got := f.expectSettled(id); got != want {
			t.Fatalf("%s at write %d: it is %s, want %s", what, nth, got, want)
		}
	}

	for nth := 1; f.interrupt(nth, func() {}, sleep); nth++ {
		expect("a sleep killed", nth, preview.Asleep)
		f.interrupt(nth, func() {}, wake)
		expect("a wake killed", nth, preview.Ready)
		if nth == 1 {
			continue // the first write is the record, so until it lands there is nothing to overtake
		}
		f.interrupt(nth, func() { f.wake(id) }, sleep)
		expect("a sleep overtaken", nth, preview.Ready)
	}

	for nth := 2; f.interrupt(nth, func() { f.sleep(id) }, wake); nth++ {
		expect("a wake overtaken", nth, preview.Asleep)
	}
}

func TestTwoReplicasThatRaceToSleepAndWakeAgreeWithTheRecord(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{}, withPage)
	id, other := f.readyShop().ID, f.as(f.cluster)
	for range 3 {
		var both sync.WaitGroup
		var sleepErr, wakeErr error
		both.Go(func() { _, sleepErr = f.Sleep(t.Context(), id) })
		both.Go(func() { _, wakeErr = other.Wake(t.Context(), id) })
		both.Wait()
		must.Succeed(t, sleepErr)
		must.Succeed(t, wakeErr)
		f.expectSettled(id)
	}
}
