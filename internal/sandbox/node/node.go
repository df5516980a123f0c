// Package node stands in for the kubelet, the scheduler, a volume provisioner and a load
// balancer. No container runs: it only writes the status that they would write, and the real
// controllers roll that up. Annotations and image names say what to pretend; see [Behaviour]. Start at [Node.Run].
package node

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/kubeclient"
)

// Name is the name of the cluster's only Node.
const Name = "sandbox"

// Node is the simulated node.
type Node struct {
	client     *kubeclient.Client
	log        *slog.Logger
	namespaces kubeclient.Collection[*metav1.PartialObjectMetadata]
	pods       kubeclient.Collection[*corev1.Pod]
	services   kubeclient.Collection[*corev1.Service]
	ingresses  kubeclient.Collection[*networkingv1.Ingress]
	claims     kubeclient.Collection[*corev1.PersistentVolumeClaim]
	classes    kubeclient.Collection[*storagev1.StorageClass]

	podsSeen atomic.Uint32
	work     sync.WaitGroup
}

// New makes a node that acts through an administrator's client.
func New(client *kubeclient.Client, log *slog.Logger) *Node {
	return &Node{
		client: client, log: log,
		namespaces: kubeclient.For[*metav1.PartialObjectMetadata](client, kubeclient.Namespaces),
		pods:       kubeclient.For[*corev1.Pod](client, kubeclient.Pods),
		services:   kubeclient.For[*corev1.Service](client, kubeclient.Services),
		ingresses:  collectionOf[*networkingv1.Ingress](client, "ingresses"),
		claims:     collectionOf[*corev1.PersistentVolumeClaim](client, "persistentvolumeclaims"),
		classes:    collectionOf[*storagev1.StorageClass](client, "storageclasses"),
	}
}

// Register creates the Node, the storage classes, and addresses for more than 254 Services.
func (n *Node) Register(ctx context.Context) error {
	const provisioner = "sandbox.postern.dev/volumes"
	rangeErr := create(ctx, collectionOf[*networkingv1.ServiceCIDR](n.client, "servicecidrs"), &networkingv1.ServiceCIDR{
		ObjectMeta: metav1.ObjectMeta{Name: Name},
		Spec:       networkingv1.ServiceCIDRSpec{CIDRs: []string{extraServiceRange}},
	})
	if apierrors.IsNotFound(rangeErr) { // before Kubernetes 1.33
		rangeErr = nil
	}
	return errors.Join(rangeErr,
		create(ctx, collectionOf[*corev1.Node](n.client, "nodes"), nodeObject()),
		create(ctx, n.classes, &storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
			Provisioner: provisioner, AllowVolumeExpansion: new(true),
		}),
		create(ctx, n.classes, &storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Name: LateBindingClass},
			Provisioner: provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}),
	)
}

func nodeObject() *corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("1000"), corev1.ResourceMemory: resource.MustParse("4Ti"),
		corev1.ResourcePods: resource.MustParse("65000"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: Name, Labels: map[string]string{
			corev1.LabelHostname: Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		}},
		Status: corev1.NodeStatus{Capacity: capacity, Allocatable: capacity, Conditions: []corev1.NodeCondition{{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "Simulated", Message: "no container runs on this node",
			LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		}}},
	}
}

// Run reconciles pods, claims, Services and Ingresses until ctx ends.
func (n *Node) Run(ctx context.Context) {
	isLoadBalancer := func(s *corev1.Service) bool { return s.Spec.Type == corev1.ServiceTypeLoadBalancer }
	controllers := []interface {
		follow(context.Context)
		resync(ctx context.Context, namespace string)
	}{
		newController(n, n.pods, needsReconciling, n.reconcilePod),
		newController(n, n.services, isLoadBalancer, n.reconcileService),
		newController(n, n.ingresses, nil, n.reconcileIngress),
		newController(n, n.claims, nil, n.reconcileClaim),
	}
	for _, c := range controllers {
		n.work.Go(func() { c.follow(ctx) })
	}
	_ = watch.Follow(ctx, n.namespaces, watch.Options{}, func(change watch.Change[*metav1.PartialObjectMetadata]) { // ends only with ctx
		for _, c := range controllers {
			c.resync(ctx, change.Object.Name)
		}
	})
	n.work.Wait()
}

// collectionOf gives the collection of a built-in resource.
func collectionOf[T metav1.Object](client *kubeclient.Client, plural string) kubeclient.Collection[T] {
	kind, _ := kinds.FindPlural(plural)
	return kubeclient.For[T](client, kubeclient.Resource(kind))
}

func create[T metav1.Object](ctx context.Context, collection kubeclient.Collection[T], object T) error {
	if _, err := collection.Create(ctx, object); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func updateStatus[T metav1.Object](ctx context.Context, collection kubeclient.Collection[T], object T) error {
	_, err := collection.Sub("status").Update(ctx, object)
	return err
}
