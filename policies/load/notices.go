package load

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
)

// A tool is one whose admission policies may be found in a source.
type tool struct {
	name string
	// groups and kinds are globs.
	groups, kinds []string
}

// tools know their policies by kind, since they also have reports, tests and settings, which enforce nothing.
// A kind that a dialect reads never gets this far.
var tools = []tool{
	{"Kyverno", []string{"*kyverno*"}, []string{"*Policy", "*PolicyException"}},
	{"Gatekeeper", []string{"constraint*gatekeeper*", "mutation*gatekeeper*"}, []string{"*"}},
	{"Kubewarden", []string{"policies.kubewarden.io"}, []string{"*Policy", "*PolicyGroup"}},
	{"jsPolicy", []string{"policy.jspolicy.com"}, []string{"JsPolicy", "JsPolicyBundle"}},
	{"Sigstore", []string{"policy.sigstore.dev", "cosigned.sigstore.dev"}, []string{"ClusterImagePolicy"}},
	{"Portieris", []string{"portieris.cloud.ibm.com"}, []string{"*ImagePolicy"}},
	{"Ratify", []string{"config.ratify.*"}, []string{"*Policy"}},
	{"KubeMod", []string{"api.kubemod.io"}, []string{"ModRule"}},
	{"Weave Policy", []string{"pac.weave.works"}, []string{"Policy"}},
	{"UDS", []string{"uds.dev"}, []string{"Exemption"}},
	{"Open Cluster Management", []string{"policy.open-cluster-management.io"}, []string{"*Policy"}},
	{"OpenShift", []string{"security.openshift.io"}, []string{"SecurityContextConstraints"}},
	{"the apiserver", []string{"admissionregistration*"}, []string{"*Policy", "*PolicyBinding"}},
	{"the apiserver", []string{"policy", "extensions"}, []string{"PodSecurityPolicy"}},
	{"the apiserver", []string{"apiserver.*", "pod-security.admission.*"}, []string{"AdmissionConfiguration", "PodSecurityConfiguration"}},
}

// policyKinds are policies whatever their group, which may be misspelt or missing.
var policyKinds = []string{"ConstraintTemplate", "*AdmissionPolicy", "*AdmissionPolicyBinding"}

// whyUnread says why a document that no dialect reads should have been, or returns "" if it is no policy.
func whyUnread(doc document.Document, modules []policies.Module) string {
	group, kind := policies.Group(doc), doc.Object().GetKind()
	for _, tool := range tools {
		if match.AnyGlob(tool.groups, group) && match.AnyGlob(tool.kinds, kind) {
			return fmt.Sprintf("it is a policy of %s, and Postern does not read this kind in %s", tool.name, doc.Object().GetAPIVersion())
		}
	}

	// A custom resource's group has a dot, so with none these are not another project's kinds.
	misplaced := !strings.Contains(group, ".") && slices.Contains([]string{"Exception", "ClusterPolicy", "PolicyException"}, kind)
	switch {
	case misplaced, match.AnyGlob(policyKinds, kind), strings.Contains(group, "postern") && kind == "Exception":
		return fmt.Sprintf("Postern does not read this kind with the apiVersion %q", doc.Object().GetAPIVersion())
	case group == "v1" && kind == "ConfigMap" && holdsOtherRego(doc, modules):
		return "it holds Rego, which Postern does not read from this ConfigMap; label it openpolicyagent.org/policy=rego"
	}
	return ""
}

// holdsOtherRego spares a ConfigMap that was generated from the source's own Rego files.
func holdsOtherRego(configMap document.Document, modules []policies.Module) bool {
	for key, text := range object.Map(configMap.Object().Object, "data") {
		loaded := slices.ContainsFunc(modules, func(module policies.Module) bool { return text == module.Text })
		if !loaded && path.Ext(key) == ".rego" {
			return true
		}
	}
	return false
}

// unreadPolicies names the policies that no dialect has read or used.
func unreadPolicies(content policies.Content, used []document.Document) policies.Notices {
	var notices policies.Notices
	for _, doc := range content.Others {
		if reason := whyUnread(doc, content.Modules); reason != "" && !slices.ContainsFunc(used, samePlace(doc)) {
			name := strings.TrimSpace(doc.Object().GetKind() + " " + doc.Object().GetName())
			notices = append(notices, policies.Unenforced(doc, name+": "+reason))
		}
	}
	return notices
}

func samePlace(doc document.Document) func(document.Document) bool {
	return func(other document.Document) bool {
		return other.File == doc.File && other.Line == doc.Line && other.Object().GetName() == doc.Object().GetName()
	}
}

// idleExceptions warns of each name in an exception that fits no policy and no capability.
func idleExceptions(set *policies.Set, capabilities []string) policies.Notices {
	names := slices.Clone(capabilities)
	for _, policy := range set.Policies {
		names = append(names, policy.Name)
	}

	var notices policies.Notices
	for _, exception := range set.Exceptions {
		for _, pattern := range exception.Policies {
			if !slices.ContainsFunc(names, func(name string) bool { return match.Glob(pattern, name) }) {
				message := fmt.Sprintf("Exception %s: no policy that is loaded with it is named %s", exception.Name, pattern)
				notices = append(notices, policies.Notice{File: exception.File, Line: exception.Line, Message: message})
			}
		}
	}
	return notices
}

// unlistedPolicies warns of the files whose policies a kustomization leaves out.
func unlistedPolicies(b *bundle.Bundle) policies.Notices {
	const mostNamed = 5
	var notices policies.Notices
	for kustomization, docs := range b.Unlisted {
		var files []string
		for _, doc := range docs {
			if isRead(doc) || whyUnread(doc, nil) != "" {
				files = append(files, doc.File)
			}
		}
		files = slices.Compact(files)
		if len(files) > mostNamed {
			files = append(files[:mostNamed], fmt.Sprintf("%d more", len(files)-mostNamed))
		}
		if len(files) > 0 {
			message := "it does not list these files, so their policies are not loaded: " + strings.Join(files, ", ")
			notices = append(notices, policies.Notice{File: kustomization, Message: message})
		}
	}
	return notices
}
