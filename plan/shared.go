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

// prepareShared records the definitions among the shared items, and makes a singleton of each other one.
func prepareShared(items []*item, namespace string, catalog *catalog) []*item {
	items = distinct(items)
	catalog.addDefinitions(items)

	keys := map[string]*item{}
	for _, it := range items {
		key := cmp.Or(it.annotation(SingletonAnnotation), it.id)
		it.id = sharedPrefix + it.id
		dropClusterState(it)
		if it.defines != nil {
			continue
		}

		if other, taken := keys[key]; taken {
			it.invalid("", "the singleton key %q is also used at %s", key, other.Origin)
		}
		keys[key] = it
		catalog.resolve(it)
		makeSingleton(it, key, namespace)
	}
	return items
}

func makeSingleton(it *item, key, namespace string) {
	if it.namespaced {
		if namespace == "" {
			it.invalid("", "there is no namespace for shared objects")
		}
		it.moveTo(namespace)
	}

	content := maps.Clone(it.Content)
	content["metadata"] = it.name
	canonical, err := json.Marshal(content)
	if err != nil {
		it.invalid("", "%v", err)
	}
	sum := sha256.Sum256(canonical)
	it.singleton = &Singleton{Key: key, Fingerprint: hex.EncodeToString(sum[:16])}
}

// linkShared puts singletons first: a definition that none of them needs waits
// for them all, since its resources may be of kinds that a singleton installs.
func linkShared(shared []*item) {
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
	for _, it := range shared {
		if it.singleton != nil {
			singletons = append(singletons, it)
			mark(it)
		}
	}
	for _, it := range shared {
		if !needed[it] {
			it.dependsOn = append(it.dependsOn, singletons...)
		}
	}
}
