package blueprint

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/source"
)

var (
	kindPattern = lazy.Regexp(`^[A-Z][A-Za-z0-9]*(\.[a-z0-9.-]+)?$`)
	// A branch's name is its author's choice, so only these variables keep hosts apart.
	uniqueVariable = lazy.Regexp(`\{\{\s*(postern\.)?(namespace|id|pr)\s*\}\}`)
	variableName   = lazy.Regexp(`\{\{\s*postern\.([\w.-]+)`)
)

// Validate reports everything that is wrong with the blueprint itself, each
// problem led by its key. It does not check that its forge and cluster exist.
func (b Blueprint) Validate() error {
	var p fault.Problems
	b.checkSource(&p)
	b.checkTemplates(&p)
	b.checkObjects(&p)
	b.checkChildren(&p)
	b.checkURL(&p)
	b.checkLinks(&p)
	b.Sleep.check(&p)
	p.Require(b.TTL.Duration >= 0 && b.MaxTTL.Duration >= 0, "ttl and maxTTL: must not be negative")
	p.Require(b.MaxTTL.Duration == 0 || b.TTL.Duration <= b.MaxTTL.Duration, "ttl: %s is longer than maxTTL", b.TTL.Duration)
	p.Require(b.MaxEnvironments >= 0, "maxEnvironments: must not be negative")
	return fault.Invalid.Wrap(errors.Join(p...))
}

func (b Blueprint) checkSource(p *fault.Problems) {
	p.Require(b.Repo == "" || isRepo(b.Repo), "repo: %q is not OWNER/NAME", b.Repo)
	p.Require(b.Forge == "" || b.Repo != "", "repo: a blueprint with a forge needs one")
	p.Require(b.ManifestRepo == "" || isRepo(b.ManifestRepo), "manifestRepo: %q is not OWNER/NAME", b.ManifestRepo)
	p.Require(b.Ref == "" || b.ManifestRepo != "", "ref: only a manifestRepo has one; a pull request is read at its own commit")
	p.Add("pullRequests", b.PullRequests.Validate())
	p.Require(fs.ValidPath(path.Clean(b.Path)), "path: %q must be relative, and inside the repository", b.Path)
	p.Add("", source.CheckPatterns(b.Exclude))
	for i, repository := range b.Helm.Repositories {
		p.Add(fmt.Sprintf("helm.repositories[%d]", i), repository.Validate())
	}
	if b.Helm.IsPublished() {
		p.Add("helm.chart", b.Helm.Chart.Validate())
		p.Require(b.Helm.Chart.Version != "", "helm.chart.version: name one, or a range")
	}
}

func (b Blueprint) checkTemplates(p *fault.Problems) {
	checkVars(p, b.Vars)
	for _, name := range b.Settable {
		_, hasDefault := b.Vars[name]
		p.Require(hasDefault, "settable: %q is not an entry of vars", name)
	}
	// postern.namespace and postern.image are set only once the namespace is named. A request may bring any other variable.
	for _, match := range variableName().FindAllStringSubmatch(b.Namespace, -1) {
		p.Require(match[1] != "namespace" && match[1] != "image", "namespace: cannot be made of postern.%s", match[1])
	}
	p.Require(!strings.HasPrefix(b.Namespace, "kube-"), "namespace: Kubernetes reserves names that start with kube-")
	for _, name := range slices.Sorted(maps.Keys(b.Images)) {
		p.Require(name != "" && b.Images[name] != "", "images: %q needs a name and an image", name)
	}
	for _, set := range []struct {
		key     string
		entries map[string]string
	}{{"labels", b.Labels}, {"namespaceLabels", b.NamespaceLabels}, {"annotations", b.Annotations}} {
		for _, name := range slices.Sorted(maps.Keys(set.entries)) {
			p.Require(len(content.IsLabelKey(name)) == 0, "%s: %q is not a valid key", set.key, name)
			p.Require(!strings.HasPrefix(name, "postern.dev/"), "%s: %q is Postern's own", set.key, name)
		}
	}
}

func (b Blueprint) checkObjects(p *fault.Problems) {
	for _, kind := range b.AllowedKinds {
		p.Require(kindPattern().MatchString(kind), "allowedKinds: %q is not Kind or Kind.group", kind)
	}
	for _, pattern := range b.Drop {
		kind, name, named := strings.Cut(pattern, "/")
		_, err := path.Match(name, "")
		wellFormed := kindPattern().MatchString(kind) && named == (name != "") && err == nil
		p.Require(wellFormed, "drop: %q is not Kind, Kind.group or Kind/name", pattern)
	}
	for i, patch := range b.Patches {
		p.Require(kindPattern().MatchString(patch.Kind), "patches[%d].kind: %q is not Kind or Kind.group", i, patch.Kind)
		p.Require(len(patch.Merge)+len(patch.Ops) > 0, "patches[%d]: needs merge or ops", i)
		for j, operation := range patch.Ops {
			name, _ := operation["op"].(string)
			pointer, _ := operation["path"].(string)
			p.Require(slices.Contains([]string{"add", "remove", "replace", "move", "copy", "test"}, name) && strings.HasPrefix(pointer, "/"),
				"patches[%d].ops[%d]: needs the op and the path of a JSON Patch", i, j)
		}
	}
	for i, grant := range b.Grantable {
		p.Require(len(grant.APIGroups) > 0 && len(grant.Resources) > 0 && len(grant.Verbs) > 0,
			"grantable[%d]: needs apiGroups, resources and verbs", i)
	}
	for _, guard := range b.guards() {
		p.Add(guard.key, guard.check())
	}
	for _, name := range slices.Concat(b.CopySecrets, b.ImagePullSecrets) {
		p.Require(len(validation.IsDNS1123Subdomain(name)) == 0, "copySecrets and imagePullSecrets: %q is not a Secret's name", name)
	}
}

func (b Blueprint) checkURL(p *fault.Problems) {
	u := b.URL
	sources := slices.DeleteFunc([]string{u.Ingress, u.Route, u.Service, u.Output}, func(name string) bool { return name == "" })
	p.Require(len(sources) <= 1, "url: give only one of ingress, route, service and output")
	p.Require(u.Scheme == "" || u.Scheme == "http" || u.Scheme == "https", "url.scheme: must be http or https")
	p.Require(u.Port >= 0 && u.Port <= 65535, "url.port: must be from 1 to 65535")
	p.Require(u.Path == "" || strings.HasPrefix(u.Path, "/"), "url.path: must start with /")
	p.Require(!strings.ContainsAny(u.Path, "?#{"), "url.path: must be a path alone, with no query, fragment or variable")
	p.Require(!strings.ContainsAny(u.Host, "/:*"), "url.host: must be a host name alone; scheme, port and path have their own keys")
	unique := uniqueVariable().FindStringSubmatch(u.Host)
	p.Require(u.Host == "" || unique != nil && (unique[1] != "" || b.BareVariables),
		"url.host: must hold {{ postern.namespace }}, {{ postern.id }} or {{ postern.pr }}, or environments could share a host")
	p.Require(u.Protect == nil || u.Host != "", "url.host: protect needs one")
	p.Require(u.Protect == nil || u.Service == "", "url.service: with protect, no Service is a LoadBalancer")
	if u.Expose != nil {
		p.Require(u.Host != "", "url.host: expose needs one")
		p.Require(u.Expose.Service != "", "url.expose.service: name the Service to expose")
		p.Require(u.Service == "", "url.service: with expose, no Service is a LoadBalancer")
	}
}
