package capability_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/capability"
	"postern.dev/postern/capability/capabilitytest"
	"postern.dev/postern/kubeclient"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "shop", Name: name} }

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleBinding_Mutate() {
	c := capability.New("pull-always")
	capability.When[*corev1.Pod](c).IsCreated().InNamespace("shop").
		Mutate(func(_ context.Context, req *capability.Request[*corev1.Pod]) error {
			for _, container := range capability.Containers(&req.Object.Spec) {
				container.ImagePullPolicy = corev1.PullAlways
			}
			return nil
		})

	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	pod := &corev1.Pod{ObjectMeta: named("web"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web"}}}}
	must(cluster.Create(pod))
	fmt.Println(pod.Spec.Containers[0].ImagePullPolicy, pod.Annotations)
	// Output: Always map[postern.postern.dev/pull-always:succeeded]
}

func ExampleBinding_Validate() {
	c := capability.New("protect")
	capability.When[*corev1.Secret](c).IsDeleted().WithLabel("example.com/protected", "*").
		Validate(func(_ context.Context, req *capability.Request[*corev1.Secret]) error {
			req.Warn("remove the label first")
			return capability.Deny("%s may not delete %s", req.User.Username, req.Object.Name)
		})

	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	secret := &corev1.Secret{ObjectMeta: named("keys")}
	capability.SetLabel(secret, "example.com/protected", "yes")
	must(cluster.Create(secret))
	fmt.Println(cluster.Delete(secret))
	fmt.Println(cluster.Warnings)
	// Output:
	// [protect] tester may not delete keys
	// [[protect] remove the label first]
}

func ExampleBinding_Of() {
	certificates := kubeclient.Resource{Group: "example.com", Version: "v1", Kind: "Certificate", Plural: "certificates", Namespaced: true}

	c := capability.New("audit")
	capability.When[*unstructured.Unstructured](c).Of(certificates).IsCreated().IsDeleted().
		Watch(func(_ context.Context, change *capability.Change[*unstructured.Unstructured]) error {
			fmt.Println(change.Type, change.Object.GetName())
			return nil
		})

	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	certificate := &unstructured.Unstructured{}
	certificate.SetGroupVersionKind(certificates.GroupVersionKind())
	certificate.SetName("shop")
	must(cluster.Create(certificate))
	must(cluster.Delete(certificate))
	// Output:
	// ADDED shop
	// DELETED shop
}

func ExampleBinding_Reconcile() {
	c := capability.New("addresses")
	capability.When[*corev1.Service](c).IsCreatedOrUpdated().Owns(kubeclient.ConfigMaps).
		Reconcile(func(ctx context.Context, change *capability.Change[*corev1.Service]) error {
			service := change.Object
			return change.Apply(ctx, &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name, OwnerReferences: capability.OwnedBy(service)},
				Data:       map[string]string{"host": service.Name + "." + service.Namespace + ".svc"},
			})
		})

	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	must(cluster.Create(&corev1.Service{ObjectMeta: named("web")}))

	address := &corev1.ConfigMap{ObjectMeta: named("web")}
	must(cluster.Delete(address)) // its owner is reconciled, so it comes back
	must(cluster.Get(address))
	fmt.Println(address.Data)
	// Output: map[host:web.shop.svc]
}

func ExampleBinding_Finalize() {
	c := capability.New("grace")
	capability.When[*corev1.ConfigMap](c).
		Finalize(func(_ context.Context, change *capability.Change[*corev1.ConfigMap]) error {
			if left := change.Object.DeletionTimestamp.Add(time.Hour).Sub(change.Now()); left > 0 {
				return capability.RetryAfter(left)
			}
			return nil
		})

	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	settings := &corev1.ConfigMap{ObjectMeta: named("settings")}
	must(cluster.Create(settings))
	must(cluster.Delete(settings))
	fmt.Println(settings.Finalizers)
	must(cluster.Advance(time.Hour))
	fmt.Println(cluster.Get(settings))
	// Output:
	// [postern.postern.dev/grace]
	// configmaps "settings" not found
}

func ExampleNewMirror() {
	c := capability.New("no-host-network")
	exemptions := capability.NewMirror[*corev1.ConfigMap](c).InNamespace("exemptions")

	capability.When[*corev1.Pod](c).IsCreated().
		Validate(func(ctx context.Context, req *capability.Request[*corev1.Pod]) error {
			if !req.Object.Spec.HostNetwork {
				return nil
			}
			_, err := exemptions.Get(ctx, "exemptions", req.Namespace)
			if apierrors.IsNotFound(err) {
				return capability.Deny("%s has no exemption", req.Namespace)
			}
			return err
		})

	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	pod := &corev1.Pod{ObjectMeta: named("agent"), Spec: corev1.PodSpec{HostNetwork: true}}
	fmt.Println(cluster.Create(pod))
	must(cluster.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "exemptions", Name: "shop"}}))
	fmt.Println(cluster.Create(pod))
	// Output:
	// [no-host-network] shop has no exemption
	// <nil>
}

func ExampleStore() {
	c := capability.New("cooldown")
	capability.When[*corev1.Pod](c).IsCreated().
		Validate(func(ctx context.Context, req *capability.Request[*corev1.Pod]) error {
			_, err := req.Store.Create(ctx, req.User.Username, nil, time.Minute)
			if errors.Is(err, capability.ErrConflict) {
				return capability.Deny("one pod a minute")
			}
			return err
		})

	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	fmt.Println(cluster.Create(&corev1.Pod{ObjectMeta: named("first")}))
	fmt.Println(cluster.Create(&corev1.Pod{ObjectMeta: named("second")}))
	must(cluster.Advance(time.Minute))
	fmt.Println(cluster.Create(&corev1.Pod{ObjectMeta: named("second")}))
	// Output:
	// <nil>
	// [cooldown] one pod a minute
	// <nil>
}

func ExampleCapability_Subscribe() {
	c := capability.New("flags")
	c.OnReady(func(ctx context.Context, env capability.Env) error {
		_, err := env.Store.Set(ctx, "flag/strict", []byte("on"), time.Hour)
		return err
	})
	c.Subscribe("flag/", func(_ context.Context, change *capability.ItemChange) error {
		fmt.Println(change.Item.Key, string(change.Item.Value), "deleted:", change.Deleted)
		return nil
	})

	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	must(cluster.Advance(time.Hour))
	// Output:
	// flag/strict on deleted: false
	// flag/strict on deleted: true
}

func ExampleCapability_Cron() {
	c := capability.New("reports")
	c.Cron("nightly", "30 2 * * *").Times(2).Run(func(_ context.Context, tick *capability.Tick) error {
		fmt.Println(tick.Due.Format(time.DateTime))
		return nil
	})

	cluster := capabilitytest.NewCluster(c)
	defer cluster.Close()
	for range 5 {
		must(cluster.Advance(24 * time.Hour))
	}
	// Output:
	// 2030-01-01 02:30:00
	// 2030-01-02 02:30:00
}

func ExampleSanitizeName() {
	fmt.Println(capability.SanitizeName("shop"), capability.SanitizeName("My.App"))
	// Output: shop my-app-feaec906
}
