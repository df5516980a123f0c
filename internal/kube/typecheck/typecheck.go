// Package typecheck holds a plan's objects against the Go types of Kubernetes'
// own kinds. It finds, with no cluster and before anything is written, the
// misspelt and mistyped fields that the apiserver would refuse. No message
// quotes a value, which could be a Secret's. Start at [Check].
package typecheck

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/plan"
)

// Release is the version of Kubernetes that the types come from.
const Release = "1.37"

const maxProblems = 50

// types holds the kinds that every environment may have, and those that a blueprint adds.
var types = map[string]reflect.Type{
	"v1 ConfigMap":                             reflect.TypeFor[corev1.ConfigMap](),
	"v1 LimitRange":                            reflect.TypeFor[corev1.LimitRange](),
	"v1 PersistentVolumeClaim":                 reflect.TypeFor[corev1.PersistentVolumeClaim](),
	"v1 Pod":                                   reflect.TypeFor[corev1.Pod](),
	"v1 ReplicationController":                 reflect.TypeFor[corev1.ReplicationController](),
	"v1 ResourceQuota":                         reflect.TypeFor[corev1.ResourceQuota](),
	"v1 Secret":                                reflect.TypeFor[corev1.Secret](),
	"v1 Service":                               reflect.TypeFor[corev1.Service](),
	"v1 ServiceAccount":                        reflect.TypeFor[corev1.ServiceAccount](),
	"apps/v1 DaemonSet":                        reflect.TypeFor[appsv1.DaemonSet](),
	"apps/v1 Deployment":                       reflect.TypeFor[appsv1.Deployment](),
	"apps/v1 ReplicaSet":                       reflect.TypeFor[appsv1.ReplicaSet](),
	"apps/v1 StatefulSet":                      reflect.TypeFor[appsv1.StatefulSet](),
	"autoscaling/v1 HorizontalPodAutoscaler":   reflect.TypeFor[autoscalingv1.HorizontalPodAutoscaler](),
	"autoscaling/v2 HorizontalPodAutoscaler":   reflect.TypeFor[autoscalingv2.HorizontalPodAutoscaler](),
	"batch/v1 CronJob":                         reflect.TypeFor[batchv1.CronJob](),
	"batch/v1 Job":                             reflect.TypeFor[batchv1.Job](),
	"networking.k8s.io/v1 Ingress":             reflect.TypeFor[networkingv1.Ingress](),
	"networking.k8s.io/v1 NetworkPolicy":       reflect.TypeFor[networkingv1.NetworkPolicy](),
	"policy/v1 PodDisruptionBudget":            reflect.TypeFor[policyv1.PodDisruptionBudget](),
	"rbac.authorization.k8s.io/v1 Role":        reflect.TypeFor[rbacv1.Role](),
	"rbac.authorization.k8s.io/v1 RoleBinding": reflect.TypeFor[rbacv1.RoleBinding](),
}

// A Problem is one field that does not fit its kind.
type Problem struct {
	Declaration    plan.Declaration
	Field, Message string
	// Unknown marks a field that the kind lacks in [Release]. A later Kubernetes may have it.
	Unknown bool
}

func (p Problem) String() string {
	return fmt.Sprintf("%s: %s: %.200s: %s", p.Declaration.Origin.At(p.Field), p.Declaration.ID, p.Field, p.Message)
}

// Problems are in the order of their declarations, and then of their fields' names.
type Problems []Problem

// Check looks at each declaration whose kind it knows.
func Check(declarations []plan.Declaration) Problems {
	w := walker{}
	var problems Problems
	for _, declaration := range declarations {
		problems = append(problems, w.checkDeclaration(declaration)...)
	}
	return problems
}

func (w walker) checkDeclaration(declaration plan.Declaration) Problems {
	object := declaration.Object()
	kind, known := types[object.GetAPIVersion()+" "+object.GetKind()]
	if !known {
		return nil
	}
	found := w.check(declaration.Props, kind)
	slices.SortFunc(found, func(a, b Problem) int { return cmp.Compare(a.Field, b.Field) })
	for i, problem := range found {
		found[i].Declaration, found[i].Field = declaration, strings.TrimPrefix(problem.Field, ".")
	}
	return found
}

// Certain keeps the problems that hold in every release of Kubernetes.
func (p Problems) Certain() Problems {
	return slices.DeleteFunc(slices.Clone(p), func(problem Problem) bool { return problem.Unknown })
}

// On keeps the problems that hold in a cluster of the given version, such as v1.37.2.
func (p Problems) On(version string) Problems {
	parsed, err := utilversion.ParseMajorMinor(version)
	if err != nil || parsed.GreaterThan(utilversion.MustParseMajorMinor(Release)) {
		return p.Certain()
	}
	return p
}

// Err is the refusal that lists the problems, or nil if there are none.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	var listed []error
	for _, problem := range p[:min(len(p), maxProblems)] {
		listed = append(listed, errors.New(problem.String()))
	}
	if more := len(p) - maxProblems; more > 0 {
		listed = append(listed, fmt.Errorf("and %d more", more))
	}
	return fault.Invalid.Wrap(errors.Join(listed...))
}
