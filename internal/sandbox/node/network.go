package node

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/kubeclient"
)

// All addresses are from ranges set aside for documentation and benchmarks, and none is ever dialled.
const (
	// ServiceRange is for the apiserver's --service-cluster-ip-range.
	ServiceRange = "198.51.100.0/24"
	// DefaultAddress is what a LoadBalancer Service or an Ingress gets, unless it asks for another.
	DefaultAddress = "203.0.113.10"

	extraServiceRange = "198.19.0.0/16"
	hostAddress       = "203.0.113.1"
)

// podAddress returns the nth address: 192.0.2.0/24 first, then 198.18.0.0/16. They are not
// reused early, because the apiserver keeps connections open by address.
func podAddress(n uint32) string {
	const small, large = 254, 1<<16 - 2
	if n %= small + large; n < small {
		return netip.AddrFrom4([4]byte{192, 0, 2, byte(n + 1)}).String()
	}
	n -= small - 1
	return netip.AddrFrom4([4]byte{198, 18, byte(n >> 8), byte(n)}).String()
}

// Route returns the loopback port that stands in for a port of a running pod or of a Service.
func (n *Node) Route(ctx context.Context, address netip.AddrPort) (int, error) {
	owner, err := n.ownerOf(ctx, address.Addr())
	if err != nil {
		return 0, err
	}
	namespace, err := n.namespaces.Get(ctx, owner.GetNamespace())
	if err != nil {
		return 0, err
	}
	key := PortAnnotation(int(address.Port()))
	port, err := strconv.ParseUint(annotations{owner, namespace}.lookup(key), 10, 16)
	if err != nil {
		return 0, fmt.Errorf("no container runs in the sandbox, and %s/%s names no loopback port in %s",
			owner.GetNamespace(), owner.GetName(), key)
	}
	return int(port), nil
}

func (n *Node) ownerOf(ctx context.Context, ip netip.Addr) (metav1.Object, error) {
	if netip.MustParsePrefix(ServiceRange).Contains(ip) || netip.MustParsePrefix(extraServiceRange).Contains(ip) {
		services, err := n.services.Collect(ctx, kubeclient.ListOptions{})
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(services, func(s *corev1.Service) bool { return s.Spec.ClusterIP == ip.String() }); i >= 0 {
			return services[i], nil
		}
		return nil, fmt.Errorf("no Service has the address %s", ip)
	}
	pods, err := n.pods.Collect(ctx, kubeclient.ListOptions{FieldSelector: "status.phase=Running,status.podIP=" + ip.String()})
	if err != nil {
		return nil, err
	}
	if len(pods) == 0 {
		return nil, fmt.Errorf("no running pod has the address %s", ip)
	}
	return pods[0], nil
}

// address returns the load balancer's IP address or its hostname, or neither while it is pending.
func (a annotations) address() (ip, hostname string) {
	if a.behaviour() == Pending {
		return "", ""
	}
	address := cmp.Or(a.lookup(AddressAnnotation), DefaultAddress)
	if _, err := netip.ParseAddr(address); err != nil {
		return "", address
	}
	return address, ""
}

func (n *Node) reconcileService(ctx context.Context, service *corev1.Service, a annotations) error {
	var want []corev1.LoadBalancerIngress
	if ip, hostname := a.address(); ip != "" {
		want = append(want, corev1.LoadBalancerIngress{IP: ip, IPMode: new(corev1.LoadBalancerIPModeVIP)})
	} else if hostname != "" {
		want = append(want, corev1.LoadBalancerIngress{Hostname: hostname})
	}
	if a.behaviour() == Manual || equality.Semantic.DeepEqual(want, service.Status.LoadBalancer.Ingress) {
		return nil
	}
	service = service.DeepCopy()
	service.Status.LoadBalancer.Ingress = want
	return updateStatus(ctx, n.services, service)
}

func (n *Node) reconcileIngress(ctx context.Context, ingress *networkingv1.Ingress, a annotations) error {
	var want []networkingv1.IngressLoadBalancerIngress
	if ip, hostname := a.address(); ip != "" || hostname != "" {
		want = append(want, networkingv1.IngressLoadBalancerIngress{IP: ip, Hostname: hostname})
	}
	if a.behaviour() == Manual || equality.Semantic.DeepEqual(want, ingress.Status.LoadBalancer.Ingress) {
		return nil
	}
	ingress = ingress.DeepCopy()
	ingress.Status.LoadBalancer.Ingress = want
	return updateStatus(ctx, n.ingresses, ingress)
}
