package plan

import (
	"slices"
	"strings"

	"postern.dev/postern/internal/kube/object"
)

// imageNames gives the images of the items' containers, without their tags.
func imageNames(items []*item) map[string]bool {
	names := map[string]bool{}
	for _, it := range items {
		for _, container := range object.Containers(object.PodSpec(it.Content)) {
			names[imageName(object.String(container, "image"))] = true
		}
	}
	return names
}

// checkImages warns of an image that was built for the commit and that nothing runs.
func (p *planner) checkImages() {
	for _, name := range sortedKeys(p.options.Images) {
		if !p.images[imageName(name)] {
			p.report.warn("images["+name+"]", "", "matches no container, so this commit's image does not run; the manifests have: %.300s",
				strings.Join(sortedKeys(p.images), ", "))
		}
	}

	image := p.options.Variables.Values["image"]
	uses := func(it *item) bool { return mentions(it.Content, image) }
	if image != "" && !slices.ContainsFunc(slices.Concat(p.env.items, p.unwanted), uses) {
		p.report.warn(variablePrefix+"image", "", "no object has %.300s, so this commit's image does not run", image)
	}
}

// mentions reports whether any string in a JSON value holds a text.
func mentions(value any, text string) bool {
	switch value := value.(type) {
	case string:
		return strings.Contains(value, text)
	case []any:
		return slices.ContainsFunc(value, func(element any) bool { return mentions(element, text) })
	case fields:
		for _, member := range value {
			if mentions(member, text) {
				return true
			}
		}
	}
	return false
}
