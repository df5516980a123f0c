package installer

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"postern.dev/postern/policies"
)

const exceptionDays = 90

// An Exception is a document for a policy source, as docs/policies/exceptions.md describes it.
type Exception struct {
	metav1.TypeMeta `json:",inline"`

	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     exceptionSpec     `json:"spec"`
}

type exceptionSpec struct {
	Policies []string       `json:"policies"`
	Match    exceptionMatch `json:"match"`
	Reason   string         `json:"reason"`
	Expires  string         `json:"expires"`
}

type exceptionMatch struct {
	Namespaces []string          `json:"namespaces"`
	Labels     map[string]string `json:"labels,omitempty"`
	Names      []string          `json:"names,omitempty"`
}

func exceptionFor(workload *unstructured.Unstructured, denials []policies.Finding, now time.Time) Exception {
	names := sets.New[string]()
	for _, denial := range denials {
		names.Insert(denial.Policy)
	}
	name := strings.Join([]string{workload.GetNamespace(), strings.ToLower(workload.GetKind()), workload.GetName()}, ".")
	return Exception{
		TypeMeta: metav1.TypeMeta{APIVersion: "postern.dev/v1", Kind: "Exception"}, Metadata: metav1.ObjectMeta{Name: name},
		Spec: exceptionSpec{
			Policies: sets.List(names), Match: matchFor(workload),
			Reason: "It was running before these policies were enforced.", Expires: now.AddDate(0, 0, exceptionDays).Format(time.DateOnly),
		},
	}
}

// matchFor covers a workload and its pods. It goes by the selector's labels, which no upgrade changes, if the workload has them
// too. Otherwise it goes by name, since each controller begins the names of what it makes with its own.
func matchFor(workload *unstructured.Unstructured) exceptionMatch {
	match := exceptionMatch{Namespaces: []string{workload.GetNamespace()}}
	selector, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "selector", "matchLabels")
	switch {
	case len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(workload.GetLabels())):
		match.Labels = selector
	case workload.GetKind() == "Pod":
		match.Names = []string{workload.GetName()}
	default:
		match.Names = []string{workload.GetName(), workload.GetName() + "-*"}
	}
	return match
}
