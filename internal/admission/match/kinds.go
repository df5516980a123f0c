package match

import (
	"slices"

	"postern.dev/postern/internal/kube/kinds"
)

// Other names for functions of package kinds.
var (
	BuiltinKinds    = kinds.Named
	BuiltinKind     = kinds.Find
	BuiltinResource = kinds.FindPlural
	Plural          = kinds.Plural
	SubresourceOf   = kinds.SubresourceOf
)

func connects(subresource string) bool {
	return slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, subresource)
}
