// Package kubeclient talks to a Kubernetes apiserver over net/http.
//
// It uses apimachinery's types and errors and none of client-go, which keeps
// binaries small and cold starts short. Please keep it that way.
//
// Start at [New]. A [Client] is one connection pool and one identity. [For]
// narrows it to a typed [Collection], which has the verbs.
// A refusal by the apiserver is an
// [k8s.io/apimachinery/pkg/api/errors.StatusError], so IsNotFound, IsConflict
// and their kin work on it.
package kubeclient
