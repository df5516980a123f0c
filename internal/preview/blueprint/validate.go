package blueprint

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/source"
)

var (
	kindPattern = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*(\.[a-z0-9.-]+)?$`)
	// A branch's name is its author's choice, so only these keep hosts apart.
	uniqueVariable = regexp.MustCompile(`\{\{\s*(postern\.)?(namespace|id|pr)\s*\}\}`)
	variableName   = regexp.MustCompile(`\{\{\s*postern\.([\w.-]+)`)
)

// Validate reports everything that is wrong with the blueprint itself, each
// problem led by its key. Whether its forge and cluster exist is not its to say.
func (b Blueprint) Validate() error {
	var p problems
	b.checkSource(&p)
	b.checkTemplates(&p)
	b.checkObjects(&p)
	b.checkURL(&p)
	p.check(b.TTL.Duration >= 0 && b.MaxTTL.Duration >= 0, "ttl and maxTTL: must not be negative")
	p.check(b.MaxTTL.Duration == 0 || b.TTL.Duration <= b.MaxTTL.Duration, "ttl: %s is longer than maxTTL", b.TTL.Duration)
	p.check(b.MaxEnvironments >= 0, "maxEnvironments: must not be negative")
	return fault.Invalid.Wrap(errors.Join(p...))
}

func (p *problems) add(key string, err error) {
	if err != nil {
		*p = append(*p, fmt.Errorf("%s: %w", key, err))
	}
}

func (b Blueprint) checkSource(p *problems) {
	p.check(b.Repo == "" || isRepo(b.Repo), "repo: %q is not OWNER/NAME", b.Repo)
	p.check(b.Forge == "" || b.Repo != "", "repo: a blueprint with a forge needs one")
	p.check(b.ManifestRepo == "" || isRepo(b.ManifestRepo), "manifestRepo: %q is not OWNER/NAME", b.ManifestRepo)
	p.check(b.Ref == "" || b.ManifestRepo != "", "ref: only a manifestRepo has one; a pull request is read at its own commit")
	p.add("pullRequests", b.PullRequests.Validate())
	p.check(fs.ValidPath(path.Clean(b.Path)), "path: %q must be relative, and inside the repository", b.Path)
	if err := source.CheckPatterns(b.Exclude); err != nil {
		*p = append(*p, err)
	}
}

func (b Blueprint) checkTemplates(p *problems) {
	p.checkVars(b.Vars)
	// These two are made after the namespace. Any other name may be one that a request brings.
	for _, match := range variableName.FindAllStringSubmatch(b.Namespace, -1) {
		p.check(match[1] != "namespace" && match[1] != "image", "namespace: cannot be made of postern.%s", match[1])
	}
	p.check(!strings.HasPrefix(b.Namespace, "kube-"), "namespace: Kubernetes reserves names that start with kube-")
	for _, name := range slices.Sorted(maps.Keys(b.Images)) {
		p.check(name != "" && b.Images[name] != "", "images: %q needs a name and an image", name)
	}
	for _, set := range []struct {
		key     string
		entries map[string]string
	}{{"labels", b.Labels}, {"namespaceLabels", b.NamespaceLabels}, {"annotations", b.Annotations}} {
		for _, name := range slices.Sorted(maps.Keys(set.entries)) {
			p.check(len(content.IsLabelKey(name)) == 0, "%s: %q is not a valid key", set.key, name)
			p.check(!strings.HasPrefix(name, "postern.dev/"), "%s: %q is Postern's own", set.key, name)
		}
	}
}

func (b Blueprint) checkObjects(p *problems) {
	for _, kind := range b.AllowedKinds {
		p.check(kindPattern.MatchString(kind), "allowedKinds: %q is not Kind or Kind.group", kind)
	}
	for i, patch := range b.Patches {
		p.check(kindPattern.MatchString(patch.Kind), "patches[%d].kind: %q is not Kind or Kind.group", i, patch.Kind)
		p.check(len(patch.Merge)+len(patch.Ops) > 0, "patches[%d]: needs merge or ops", i)
		for j, operation := range patch.Ops {
			name, _ := operation["op"].(string)
			pointer, _ := operation["path"].(string)
			p.check(slices.Contains([]string{"add", "remove", "replace", "move", "copy", "test"}, name) && strings.HasPrefix(pointer, "/"),
				"patches[%d].ops[%d]: needs the op and the path of a JSON Patch", i, j)
		}
	}
	for i, grant := range b.Grantable {
		p.check(len(grant.APIGroups) > 0 && len(grant.Resources) > 0 && len(grant.Verbs) > 0, "grantable[%d]: needs apiGroups, resources and verbs", i)
	}
	for _, guard := range b.guards() {
		p.add(guard.key, guard.check())
	}
	for _, name := range slices.Concat(b.CopySecrets, b.ImagePullSecrets) {
		p.check(len(validation.IsDNS1123Subdomain(name)) == 0, "copySecrets and imagePullSecrets: %q is not a Secret's name", name)
	}
}

func (b Blueprint) checkURL(p *problems) {
	u := b.URL
	sources := slices.DeleteFunc([]string{u.Ingress, u.Route, u.Service, u.Output}, func(name string) bool { return name == "" })
	p.check(len(sources) <= 1, "url: give only one of ingress, route, service and output")
	p.check(u.Scheme == "" || u.Scheme == "http" || u.Scheme == "https", "url.scheme: must be http or https")
	p.check(u.Port >= 0 && u.Port <= 65535, "url.port: must be from 1 to 65535")
	p.check(u.Path == "" || strings.HasPrefix(u.Path, "/"), "url.path: must start with /")
	p.check(!strings.ContainsAny(u.Path, "?#{"), "url.path: must be a path alone, with no query, fragment or variable")
	p.check(!strings.ContainsAny(u.Host, "/:*"), "url.host: must be a host name alone; scheme, port and path have their own keys")
	unique := uniqueVariable.FindStringSubmatch(u.Host)
	p.check(u.Host == "" || unique != nil && (unique[1] != "" || b.BareVariables),
		"url.host: must hold {{ postern.namespace }}, {{ postern.id }} or {{ postern.pr }}, or environments could share a host")
	if u.Expose != nil {
		p.check(u.Host != "", "url.host: expose needs one")
		p.check(u.Expose.Service != "", "url.expose.service: name the Service to expose")
		p.check(u.Service == "", "url.service: with expose, no Service is a LoadBalancer")
	}
}
