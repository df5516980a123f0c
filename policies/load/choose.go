package load

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/kubernetes"
	"postern.dev/postern/policies/stored"
)

// choose gives the versions that compile together, and adds the errors of the others to broken.
func (c objectCompiler) choose(snapshot *stored.Snapshot, before *Objects, sameFiles bool, broken map[string]error) []*stored.Object {
	groups := map[string][]*stored.Object{}
	lastGood := map[string]*stored.Object{}
	for _, o := range snapshot.Objects {
		groups[groupOfObject(o)] = append(groups[groupOfObject(o)], o)
		lastGood[o.Address()] = lastGoodOf(o, before.serving[o.Address()], snapshot.LastGood[o.Address()])
	}
	servedBefore := map[string]int{}
	for _, o := range before.serving {
		servedBefore[groupOfObject(o)]++
	}
	hasChanged := func(o *stored.Object) bool {
		last := before.serving[o.Address()]
		return last == nil || last.Digest != o.Digest
	}

	var chosen []*stored.Object
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		group := groups[name]
		unchanged := sameFiles && len(group) == servedBefore[name] && !slices.ContainsFunc(group, hasChanged)
		if !unchanged && c.check(group...) != nil {
			group = c.chooseInGroup(group, lastGood, broken)
		}
		chosen = append(chosen, group...)
	}
	return chosen
}

// lastGoodOf prefers what this process has served, unless that is the very version which another has found broken.
func lastGoodOf(latest, served, recorded *stored.Object) *stored.Object {
	candidates := []*stored.Object{served, recorded}
	if served != nil && served.Digest == latest.Digest {
		slices.Reverse(candidates)
	}
	for _, version := range candidates {
		if version != nil && version.GetUID() == latest.GetUID() {
			return version
		}
	}
	return nil
}

// chooseInGroup starts from the last good versions, and takes each new version that compiles with the rest.
// So it is the change that gets the blame, and not an object that worked until then.
func (c objectCompiler) chooseInGroup(group []*stored.Object, last map[string]*stored.Object, broken map[string]error) []*stored.Object {
	chosen := map[string]*stored.Object{}
	var added, known []*stored.Object
	for _, o := range group {
		if version := last[o.Address()]; version != nil {
			chosen[o.Address()], known = version, append(known, o)
		} else {
			added = append(added, o)
		}
	}
	if c.check(inOrder(chosen)...) != nil { // what they need is gone, or a file has changed
		lastGood := inOrder(chosen)
		clear(chosen)
		c.takeAll(chosen, lastGood, map[string]error{})
	}
	// In a process that has just started, a constraint must get in before the template that it does not fit.
	c.takeAll(chosen, slices.Concat(added, known), broken)
	return inOrder(chosen)
}

// takeAll goes round again after a success, since one object may need another.
func (c objectCompiler) takeAll(chosen map[string]*stored.Object, versions []*stored.Object, broken map[string]error) {
	for again := true; again; {
		again = false
		for _, o := range versions {
			if last := chosen[o.Address()]; last != nil && last.Digest == o.Digest {
				continue
			}
			trial := maps.Clone(chosen)
			trial[o.Address()] = o
			if err := c.check(inOrder(trial)...); err != nil {
				broken[o.Address()] = err
				continue
			}
			chosen[o.Address()], again = o, true
			delete(broken, o.Address())
		}
	}
}

func inOrder(objects map[string]*stored.Object) []*stored.Object {
	return slices.SortedFunc(maps.Values(objects), func(a, b *stored.Object) int { return cmp.Compare(a.Address(), b.Address()) })
}

func (c objectCompiler) check(group ...*stored.Object) error {
	_, err := c.compileGroup(group)
	return err
}

// compileGroup compiles objects with the part of the files that is in the last one's group.
func (c objectCompiler) compileGroup(group []*stored.Object) (*policies.Set, error) {
	if len(group) == 0 {
		return &policies.Set{}, nil
	}
	for _, o := range group {
		if err := c.checkPlace(o); err != nil {
			return nil, err
		}
	}

	name, files := groupOfObject(group[len(group)-1]), c.files
	files.HasTemplate = templateFinder(c.files.Documents)
	files.Documents = slices.DeleteFunc(slices.Clone(files.Documents), func(doc document.Document) bool { return groupOf(doc) != name })
	if name != regoGroup {
		files.Modules, files.Data = nil, nil
	}
	return compileDialects(c.content(files, group), c.settings)
}

// regoGroup holds the ConfigMaps, whose packages and data share one tree.
const regoGroup = "Rego"

// groupOf names the documents that can break each other: a template and its constraints,
// an admission policy and its bindings, or those of one kind and name.
func groupOf(doc document.Document) string {
	switch u := doc.Object(); {
	case policies.Group(doc) == stored.ConstraintsGroup:
		return strings.ToLower(u.GetKind())
	case policies.Group(doc) == stored.Templates.Group:
		return strings.ToLower(object.String(u.Object, "spec", "crd", "spec", "names", "kind"))
	case u.GetKind() == kubernetes.Validating+kubernetes.BindingSuffix:
		return kubernetes.Validating + " " + object.String(u.Object, "spec", "policyName")
	case u.GetKind() == "ConfigMap":
		return regoGroup
	default:
		return u.GetKind() + " " + u.GetName()
	}
}

// groupOfObject keeps a template with its constraints even when its spec is broken.
func groupOfObject(o *stored.Object) string {
	if o.IsTemplate() {
		return o.GetName()
	}
	return groupOf(o.Document)
}
