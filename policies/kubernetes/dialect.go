// Package kubernetes is the dialect of the apiserver's own policies: ValidatingAdmissionPolicy and
// MutatingAdmissionPolicy, with their bindings. Start at [Dialect]. A policy and all of its bindings become one
// [policies.Policy], whose programs, in validating.go and mutating.go, do what the apiserver's two plugins do.
package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/internal/decode"
)

// The kinds of policy. A binding's kind is its policy's, with BindingSuffix.
const (
	Validating    = "ValidatingAdmissionPolicy"
	Mutating      = "MutatingAdmissionPolicy"
	BindingSuffix = "Binding"
)

// Dialect compiles the policies that have bindings, and names the others.
var Dialect = policies.Dialect{
	Reads: func(doc document.Document) bool {
		kind := strings.TrimSuffix(doc.Object().GetKind(), BindingSuffix)
		return policies.Group(doc) == admissionv1.GroupName && (kind == Validating || kind == Mutating)
	},
	Compile: func(content policies.Content, settings policies.Settings) (policies.Set, error) {
		c := compiler{content: content, settings: settings}
		c.compileKind(Mutating, c.mutating)
		c.compileKind(Validating, c.validating)
		return c.set, errors.Join(c.errs...)
	},
}

// A compiler gathers one set.
type compiler struct {
	content  policies.Content
	settings policies.Settings
	set      policies.Set
	errs     []error
}

type compileFunc func(policy document.Document, bindings []document.Document) (*policies.Policy, error)

// compileKind compiles a policy with no binding too, so that its errors do not wait for the day that it gets one.
func (c *compiler) compileKind(kind string, compile compileFunc) {
	bindings := map[string][]document.Document{}
	for _, doc := range c.documents(kind + BindingSuffix) {
		name := object.String(doc.Object().Object, "spec", "policyName")
		bindings[name] = append(bindings[name], doc)
	}

	for _, doc := range c.documents(kind) {
		name := doc.Object().GetName()
		policy, err := compile(doc, bindings[name])
		switch {
		case err != nil:
			c.errs = append(c.errs, err)
		case len(bindings[name]) == 0:
			message := fmt.Sprintf("%s %s: it has no %s, so it judges nothing", kind, name, kind+BindingSuffix)
			c.set.Notices = append(c.set.Notices, policies.Warning(doc, message))
		default:
			if c.content.Stored[doc.File] {
				leaveToAPIServer(policy)
			}
			c.set.Policies = append(c.set.Policies, policy)
		}
		delete(bindings, name)
	}

	for name, orphans := range bindings {
		for _, doc := range orphans {
			message := fmt.Sprintf("%s: there is no %s %q", title(doc), kind, name)
			c.set.Notices = append(c.set.Notices, policies.Unenforced(doc, message, "spec", "policyName"))
		}
	}
}

// leaveToAPIServer takes a policy out of admission, where the apiserver runs it already.
func leaveToAPIServer(policy *policies.Policy) {
	policy.Actions = map[policies.Point]policies.Action{
		policies.AtScan: policy.ActionAt(policies.AtScan), policies.AtCheck: policy.ActionAt(policies.AtCheck),
	}
	policy.Action = ""
	skip := policy.Skip
	policy.Skip = func(phase policies.Phase, request *policies.Request) string {
		switch {
		case request.Point == policies.AtAdmission:
			return "the apiserver, which runs it itself"
		case skip != nil:
			return skip(phase, request)
		}
		return ""
	}
}

// documents lists those of one kind, by name.
func (c *compiler) documents(kind string) []document.Document {
	byName := map[string]document.Document{}
	for _, doc := range c.content.Documents {
		u := doc.Object()
		if u.GetKind() != kind {
			continue
		}
		first, repeated := byName[u.GetName()]
		switch version := u.GroupVersionKind().Version; {
		case u.GetName() == "":
			c.errs = append(c.errs, doc.Errorf("the %s needs a metadata.name", kind))
		case !slices.Contains([]string{"v1", "v1beta1", "v1alpha1"}, version):
			c.errs = append(c.errs, doc.Errorf("%s: version %s is not v1, v1beta1 or v1alpha1", title(doc), version))
		case repeated:
			c.errs = append(c.errs, doc.Errorf("%s is also defined at %s", title(doc), first.Position()))
		default:
			byName[u.GetName()] = doc
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b document.Document) int {
		return cmp.Compare(a.Object().GetName(), b.Object().GetName())
	})
}

// readSpec names each field that the kind does not have. The versions of a kind have the same fields.
func readSpec[T any](c *compiler, doc document.Document) (spec T, err error) {
	c.set.Notices = append(c.set.Notices, policies.UnknownFields[T](doc)...)
	if err := decode.Loosely(doc.Object().Object["spec"], &spec); err != nil {
		return spec, doc.Errorf("%s: spec: %v", title(doc), decode.Explain(err))
	}
	return spec, nil
}

func title(doc document.Document) string {
	return doc.Object().GetKind() + " " + doc.Object().GetName()
}
