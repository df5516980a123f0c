package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
)

// SingletonAnnotation gives a shared object's key. The default is Kind/name.
const SingletonAnnotation = "postern.dev/singleton"

const sharedPrefix = "shared:"

// readShared takes the shared objects as they are: they outlive any one
// environment, so they get none of its variables, labels or patches.
func (p *planner) readShared() {
	for _, object := range p.Shared {
		if it := p.newItem(object, &expander{}); it != nil {
			it.trusted = true
			p.shared = append(p.shared, it)
		}
	}
	p.shared = p.distinct(p.shared)
	qualifyClashes(p.shared)
	p.noteDefinitions(p.shared)
	keys := map[string]*item{}
	for _, it := range p.shared {
		key := cmp.Or(it.annotation(SingletonAnnotation), it.id)
		it.id = sharedPrefix + it.id
		p.dropClusterState(it)
		if it.defines != nil {
			continue
		}
		if other, taken := keys[key]; taken {
			p.invalid(it, "", "the singleton key %q is also used at %s", key, other.Origin)
		}
		keys[key] = it
		p.makeSingleton(it, key)
	}
}

func (p *planner) makeSingleton(it *item, key string) {
	if p.resolve(it); it.namespaced {
		if p.SharedNamespace == "" {
			p.invalid(it, "", "there is no namespace for shared objects")
		}
		if it.metadata()["namespace"] = p.SharedNamespace; it.writtenFor != "" && it.writtenFor != p.SharedNamespace {
			p.changed(it, "metadata.namespace", "%q becomes %q", it.writtenFor, p.SharedNamespace)
		}
	}
	content := maps.Clone(it.Content)
	content["metadata"] = it.name
	canonical, err := json.Marshal(content)
	if err != nil {
		p.invalid(it, "", "%v", err)
	}
	sum := sha256.Sum256(canonical)
	it.singleton = &Singleton{Key: key, Fingerprint: hex.EncodeToString(sum[:16])}
}

// linkShared puts singletons first: a definition that none of them needs waits
// for them all, since its resources may be of kinds that a singleton installs.
func (p *planner) linkShared() {
	var singletons []*item
	needed := map[*item]bool{}
	var mark func(*item)
	mark = func(it *item) {
		if !needed[it] {
			needed[it] = true
			for _, dependency := range it.dependsOn {
				mark(dependency)
			}
		}
	}
	for _, it := range p.shared {
		if it.singleton != nil {
			singletons = append(singletons, it)
			mark(it)
		}
	}
	for _, it := range p.shared {
		if !needed[it] {
			it.dependsOn = append(it.dependsOn, singletons...)
		}
	}
}
