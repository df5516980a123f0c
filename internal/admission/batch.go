package admission

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/admission/offline"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/kinds"
	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
)

const namespaceKind = "Namespace"

// Objects are those of a check. They need not all be in memory as maps.
type Objects interface {
	Len() int
	Kind(i int) string
	// Object may be called from several goroutines, and more than once for an object. Nothing edits what it gives.
	Object(i int) map[string]any
}

type objectSlice []map[string]any

func (s objectSlice) Len() int                    { return len(s) }
func (s objectSlice) Kind(i int) string           { return kubeobject.String(s[i], "kind") }
func (s objectSlice) Object(i int) map[string]any { return s[i] }

// A Batch is a check whose caller asks for one verdict at a time. Of the other objects it holds only the Namespaces,
// unless a policy reads the inventory. A capability gets them all.
type Batch struct {
	checker checker
	objects Objects
}

// NewBatch is [Evaluator.Check], for more objects than should be in memory at once. It leaves MaxFindingBytes to its caller.
func (e *Evaluator) NewBatch(ctx context.Context, objects Objects, options CheckOptions) *Batch {
	b := &Batch{objects: objects, checker: checker{evaluator: e, chain: e.currentChain(ctx), now: e.options.Now()}}
	c := &b.checker
	c.kinds = offline.DefinedKinds(slices.Concat(options.Inventory, objectsOfKind(objects, kinds.CRD.Kind)))
	maps.Copy(c.kinds, options.Kinds)

	c.options = options
	if options.Stored {
		c.options.Point = cmp.Or(options.Point, policies.AtScan)
		c.others = options.Inventory
		c.options.Cluster = inventory.Overlay(c.others, options.Cluster)
		return b
	}

	c.options.Point = cmp.Or(options.Point, policies.AtCheck)
	if b.RunsGo() {
		c.others = slices.Collect(b.all)
	}
	namespaces := slices.Concat(objectsOfKind(objectSlice(options.Inventory), namespaceKind), objectsOfKind(objects, namespaceKind))
	for i, namespace := range namespaces {
		namespaces[i] = c.asCreated(namespace)
	}
	c.options.Cluster = inventory.LazyOverlay(namespaces, b.all, options.Cluster)
	if options.Cluster == nil && slices.ContainsFunc(c.chain.set.Policies, readsInventory) {
		// Going through many objects would use up the time of whichever policies came first. It is they who report an error.
		_, _ = c.options.Cluster.Inventory(ctx, nil)
	}
	return b
}

func readsInventory(policy *policies.Policy) bool { return len(policy.Inventory) > 0 }

// RunsGo reports whether capabilities take part. Their authors may count on a check judging one object after another.
func (b *Batch) RunsGo() bool {
	options := &b.checker.evaluator.options
	return len(options.Capabilities) > 0 || options.Before != nil || options.After != nil
}

// Check gives the verdict on one object. It is safe for concurrent use.
func (b *Batch) Check(ctx context.Context, i int) (Checked, error) {
	c := b.checker
	c.written = b.objects.Object(i)
	object := c.written
	if !c.options.Stored {
		object = c.asCreated(object)
	}

	result, err := c.check(ctx, object)
	switch {
	case err != nil && !c.options.Stored:
		u := unstructured.Unstructured{Object: object}
		return Checked{}, fault.Invalid.Errorf("%s %s: %w", u.GetKind(), u.GetName(), err)
	case ctx.Err() != nil:
		return Checked{}, fmt.Errorf("check policies: %w", ctx.Err())
	case err != nil:
		return unjudged(object, err), nil
	}
	return result, nil
}

// all yields the inventory and then the objects, as they would be once they were created.
func (b *Batch) all(yield func(map[string]any) bool) {
	for _, objects := range []Objects{objectSlice(b.checker.options.Inventory), b.objects} {
		for i := range objects.Len() {
			if !yield(b.checker.asCreated(objects.Object(i))) {
				return
			}
		}
	}
}

func (c checker) asCreated(object map[string]any) map[string]any {
	return c.kinds.AsCreated(object, cmp.Or(c.options.Namespace, "default"))
}

func objectsOfKind(objects Objects, kind string) (found []map[string]any) {
	for i := range objects.Len() {
		if objects.Kind(i) == kind {
			found = append(found, objects.Object(i))
		}
	}
	return found
}
