package blueprint

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"postern.dev/postern/internal/config/schema"
)

// A guard is an object that confines a namespace. Its spec is kept as it was
// written, since a typed one would gain zero values.
type guard struct {
	key, apiVersion, kind string
	spec                  map[string]any
	// typed is where the spec is decoded to check it.
	typed any
}

func (b Blueprint) guards() []guard {
	return []guard{
		{"resourceQuota", "v1", "ResourceQuota", b.ResourceQuota, &corev1.ResourceQuotaSpec{}},
		{"limitRange", "v1", "LimitRange", b.LimitRange, &corev1.LimitRangeSpec{}},
		{"networkPolicy", "networking.k8s.io/v1", "NetworkPolicy", b.NetworkPolicy, &networkingv1.NetworkPolicySpec{}},
	}
}

// check finds a misspelt key at start, rather than at the first pull request.
func (g guard) check() error {
	encoded, err := json.Marshal(g.spec)
	if err != nil {
		return err
	}
	return schema.DecodeStrictly(encoded, g.typed)
}
