package policies

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Need is a kind that a policy reads from the cluster, in each group and version that would do.
// The cluster must serve at least one of them.
type Need []schema.GroupVersionKind

func (n Need) String() string {
	names := make([]string, len(n))
	for i, kind := range n {
		names[i] = kind.GroupVersion().String() + "/" + kind.Kind
	}
	return strings.Join(names, " or ")
}

// MarshalText writes the need as METADATA does.
func (n Need) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText reads what MarshalText writes.
func (n *Need) UnmarshalText(text []byte) (err error) {
	*n, err = ParseNeed(string(text))
	return err
}

// ParseNeed reads a need as METADATA lists it, such as "networking.k8s.io/v1/Ingress".
func ParseNeed(text string) (Need, error) {
	var need Need
	for choice := range strings.SplitSeq(text, " or ") {
		cut := strings.LastIndex(choice, "/")
		version, err := schema.ParseGroupVersion(choice[:max(cut, 0)])
		if err != nil || version.Version == "" || cut == len(choice)-1 {
			return nil, fmt.Errorf("inventory: %q is not an apiVersion and a kind, such as networking.k8s.io/v1/Ingress", choice)
		}
		need = append(need, version.WithKind(choice[cut+1:]))
	}
	return need, nil
}

// MergeNeeds joins lists of needs, each need once.
func MergeNeeds(lists ...[]Need) []Need {
	var merged []Need
	for _, need := range slices.Concat(lists...) {
		if !slices.ContainsFunc(merged, func(other Need) bool { return slices.Equal(need, other) }) {
			merged = append(merged, need)
		}
	}
	return merged
}
