package plan

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"strings"
	"unicode/utf8"

	"postern.dev/postern/internal/kube/object"
)

const addressesMoved = "addresses of this environment's Services now name its namespace"

// serviceAddress matches the NAME.NAMESPACE.svc of a Service's DNS name.
var serviceAddress = regexp.MustCompile(`[a-z0-9-]+\.[a-z0-9-]+\.svc\b`)

// addresses maps the DNS names that Services had to those they have now. With
// the old one, an environment would call production's copy of its own Service.
type addresses map[string]string

func (e environment) movedServices() addresses {
	moved := addresses{}
	for _, it := range e.items {
		if it.is("", "Service") {
			moved[it.name+"."+cmp.Or(it.writtenFor, "default")+".svc"] = it.name + "." + e.namespace + ".svc"
		}
	}
	return moved
}

// follow returns a value with the new addresses in it, if it is text that holds old ones.
func (a addresses) follow(value any) (followed string, changed bool) {
	text, _ := value.(string)
	if !strings.Contains(text, ".svc") || !utf8.ValidString(text) {
		return "", false
	}
	followed = serviceAddress.ReplaceAllStringFunc(text, func(address string) string { return cmp.Or(a[address], address) })
	return followed, followed != text
}

func (a addresses) followEncoded(value any) (followed string, changed bool) {
	encoded, _ := value.(string)
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return "", false
	}
	followed, changed = a.follow(string(decoded))
	return base64.StdEncoding.EncodeToString([]byte(followed)), changed
}

func (a addresses) rewriteContainer(container fields) (changed bool) {
	for _, variable := range object.Maps(container, "env") {
		if followed, ok := a.follow(variable["value"]); ok {
			variable["value"] = followed
			changed = true
		}
	}
	for _, words := range [][]any{object.List(container, "command"), object.List(container, "args")} {
		for i, word := range words {
			if followed, ok := a.follow(word); ok {
				words[i] = followed
				changed = true
			}
		}
	}
	return changed
}

func (a addresses) rewriteData(it *item) {
	rewrite := func(name string, follow func(any) (string, bool)) {
		settings := object.Map(it.Content, name)
		for _, key := range sortedKeys(settings) {
			if followed, ok := follow(settings[key]); ok {
				settings[key] = followed
				it.changed(name+keySegment(key), addressesMoved)
			}
		}
	}
	switch {
	case it.is("", "ConfigMap"):
		rewrite("data", a.follow)
	case it.is("", "Secret"):
		rewrite("data", a.followEncoded)
		rewrite("stringData", a.follow)
	}
}
