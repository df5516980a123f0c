package plan

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
	"unicode/utf8"

	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/kube/object"
)

var (
	// serviceAddress matches the NAME.NAMESPACE.svc of a Service's DNS name.
	serviceAddress = lazy.Regexp(`[a-z0-9-]+\.[a-z0-9-]+\.svc\b`)
	// dottedName matches a word with dots, and enough around it to tell a host from a path, a key or a call.
	dottedName = lazy.Regexp(`/{0,2}[\w-]+(?:\.[\w-]+)+(?::\d|[:(]| ?=)?`)
	// shortAddress takes apart such a match if it could be a host: [POD.]NAME.NAMESPACE, as in db-0.db.shop:5432.
	shortAddress = lazy.Regexp(`^((?://)?(?:[a-z0-9-]+-\d+\.)?)([a-z0-9-]+)\.([a-z0-9-]+)(:\d)?$`)
)

// addresses makes the DNS names of Services follow them. With the old name, an environment would call production's copy
// of its own Service.
type addresses struct {
	environment
	// moved holds the NAME.NAMESPACE that each Service had.
	moved map[string]bool
}

// movedServices also takes the hooks that this push does not run, since an install's Service is still there.
func (e environment) movedServices(idle []*item) addresses {
	moved := map[string]bool{}
	for _, it := range slices.Concat(e.items, idle) {
		if it.is("", "Service") {
			moved[it.name+"."+cmp.Or(it.writtenFor, "default")] = true
		}
	}
	return addresses{environment: e, moved: moved}
}

// follow returns a text with the new addresses in it, and the addresses that still name another namespace.
func (a addresses) follow(text string) (followed string, outside []string) {
	if !strings.Contains(text, ".") || !utf8.ValidString(text) {
		return text, nil
	}
	namespaceOf := func(name, namespace string, certain bool) string {
		address := name + "." + namespace
		if a.moved[address] {
			return a.namespace
		}
		if certain && namespace != a.namespace && address != "kubernetes.default" && !slices.Contains(outside, address) {
			outside = append(outside[:min(len(outside), maxProblems)], address)
		}
		return namespace
	}

	text = serviceAddress().ReplaceAllStringFunc(text, func(address string) string {
		labels := strings.Split(address, ".")
		return labels[0] + "." + namespaceOf(labels[0], labels[1], true) + ".svc"
	})
	text = dottedName().ReplaceAllStringFunc(text, func(word string) string {
		parts := shortAddress().FindStringSubmatch(word)
		if parts == nil {
			return word
		}
		lead, name, namespace, port := parts[1], parts[2], parts[3], parts[4]
		isHost := port != "" || strings.HasPrefix(lead, "//")
		return lead + name + "." + namespaceOf(name, namespace, isHost && a.sources[namespace]) + port
	})
	return text, outside
}

// rewrite returns a value with the new addresses in it, if it is text, and reports on it as a field of an item.
func (a addresses) rewrite(it *item, field string, value any) any {
	text, _ := value.(string)
	followed, outside := a.follow(text)
	if len(outside) > 0 {
		named := strings.Join(outside, ", ")
		if it.is("", "Secret") {
			named = "an address"
		}
		it.report.warn(it.id, field, "%.300s still names another namespace", named)
	}
	if followed == text {
		return value
	}

	change := Change{Object: it.id, Field: field, Message: "addresses of this environment's Services now name its namespace"}
	if changes := it.report.changes; len(changes) == 0 || changes[len(changes)-1] != change {
		it.report.changes = append(it.report.changes, change)
	}
	return followed
}

func (a addresses) rewriteEncoded(it *item, field string, value any) any {
	encoded, _ := value.(string)
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return value
	}
	if followed, _ := a.rewrite(it, field, string(decoded)).(string); followed != string(decoded) {
		return base64.StdEncoding.EncodeToString([]byte(followed))
	}
	return value
}

func (a addresses) rewriteContainer(it *item, container fields, field string) {
	for _, variable := range object.Maps(container, "env") {
		if value, set := variable["value"]; set {
			variable["value"] = a.rewrite(it, field, value)
		}
	}
	for _, words := range [][]any{object.List(container, "command"), object.List(container, "args")} {
		for i, word := range words {
			words[i] = a.rewrite(it, field, word)
		}
	}
}

func (a addresses) rewriteData(it *item) {
	each := func(name string, rewrite func(*item, string, any) any) {
		settings := object.Map(it.Content, name)
		for _, key := range sortedKeys(settings) {
			settings[key] = rewrite(it, name+keySegment(key), settings[key])
		}
	}
	switch {
	case it.is("", "ConfigMap"):
		each("data", a.rewrite)
	case it.is("", "Secret"):
		each("data", a.rewriteEncoded)
		each("stringData", a.rewrite)
	case it.is("", "Service") && it.spec()["externalName"] != nil:
		it.spec()["externalName"] = a.rewrite(it, "spec.externalName", it.spec()["externalName"])
	}
}
