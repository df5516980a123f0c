package match

import "postern.dev/postern/internal/kube/kinds"

// Other names for functions of package kinds.
var (
	BuiltinKinds = kinds.Named
	BuiltinKind  = kinds.Find
	Plural       = kinds.Plural
)
