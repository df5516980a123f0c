package kyvernotest

import (
	"slices"
	"strings"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/object"
)

// bindAll puts each of the apiserver's admission policies in force. Kyverno's CLI runs one that has no binding,
// and takes a binding with no actions to deny.
func bindAll(docs []document.Document) []document.Document {
	all := slices.Clone(docs)
	for _, doc := range docs {
		policy := doc.Object()
		isBinding := func(other document.Document) bool {
			binding := other.Object()
			return binding.GetKind() == policy.GetKind()+"Binding" && object.String(binding.Object, "spec", "policyName") == policy.GetName()
		}
		if strings.HasSuffix(policy.GetKind(), "AdmissionPolicy") && !slices.ContainsFunc(docs, isBinding) {
			all = append(all, document.Document{File: doc.File, Line: doc.Line, Value: map[string]any{
				"apiVersion": policy.GetAPIVersion(), "kind": policy.GetKind() + "Binding",
				"metadata": map[string]any{"name": policy.GetName()}, "spec": map[string]any{"policyName": policy.GetName()},
			}})
		}
	}
	for _, doc := range all {
		spec := object.Map(doc.Object().Object, "spec")
		if doc.Object().GetKind() == "ValidatingAdmissionPolicyBinding" && spec != nil && spec["validationActions"] == nil {
			spec["validationActions"] = []any{"Deny"}
		}
	}
	return all
}
