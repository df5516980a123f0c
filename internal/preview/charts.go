package preview

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/version"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/plan"
)

// lookupPageSize keeps one page of the largest objects within a gateway's memory.
const lookupPageSize = 50

// A chartEnvironment is the [source.Environment] of one pending plan. It reads each thing once, so every render sees the same.
type chartEnvironment struct {
	store   *store
	pending *pendingPlan
	// options are the plan's, which say what kinds a pull request may hold.
	options plan.Options

	previous  *storedPlan
	objects   map[schema.GroupVersionKind][]map[string]any
	readBytes int
	releases  map[string]source.Release
}

func newChartEnvironment(store *store, pending *pendingPlan, options plan.Options) *chartEnvironment {
	return &chartEnvironment{
		store: store, pending: pending, options: options,
		objects: map[schema.GroupVersionKind][]map[string]any{}, releases: map[string]source.Release{},
	}
}

func (e *chartEnvironment) Capabilities(ctx context.Context) (version.Info, kubeclient.Discovery, error) {
	at := e.pending.target
	served, err := at.client.Version(ctx)
	if err != nil {
		return version.Info{}, kubeclient.Discovery{}, fmt.Errorf("read the version of %s: %w", clusterName(at.cluster), err)
	}
	discovery, err := at.client.Discover(ctx)
	return served, discovery, err
}

func (e *chartEnvironment) SetRelease(folder string, release source.Release) {
	e.releases[folder] = release
}

func (e *chartEnvironment) LastPush(ctx context.Context) (source.Push, error) {
	previous, err := e.previousPlan(ctx)
	if err != nil {
		return source.Push{}, err
	}
	push := source.Push{Releases: previous.Releases}
	if e.pending.request.command.Action != ActionReset {
		push.Number = e.pending.base.Value.Generation
	}
	// A stored plan's numbers are json.Number, and a render's int64.
	encoded, err := json.Marshal(previous.Manifests)
	if err != nil {
		return source.Push{}, err
	}
	err = utiljson.Unmarshal(encoded, &push.Manifests)
	return push, err
}

// previousPlan is empty if there is none, or if it is lost, which only a push can mend.
func (e *chartEnvironment) previousPlan(ctx context.Context) (*storedPlan, error) {
	if e.previous != nil {
		return e.previous, nil
	}
	previous := &storedPlan{}
	if e.pending.continues() {
		stored, err := e.store.loadPlan(ctx, e.pending.base.Value)
		if err == nil {
			previous = stored
		} else if !errors.Is(err, record.ErrChunksLost) {
			return nil, err
		}
	}
	e.previous = previous
	return previous, nil
}

// Objects gives those in the environment's own namespace, if the pull request could itself have made objects of that kind.
func (e *chartEnvironment) Objects(ctx context.Context, kind schema.GroupVersionKind) ([]map[string]any, error) {
	if known, read := e.objects[kind]; read || !e.pending.continues() || !e.options.Allows(kind) {
		return known, nil
	}
	objects, err := e.list(ctx, kind)
	if err == nil && kind.GroupKind() == (schema.GroupKind{Kind: "Secret"}) {
		objects, err = e.visibleSecrets(ctx, objects)
	}
	if err != nil {
		return nil, err
	}
	e.objects[kind] = objects
	return objects, nil
}

func (e *chartEnvironment) list(ctx context.Context, kind schema.GroupVersionKind) (objects []map[string]any, err error) {
	at, env := e.pending.target, e.pending.base.Value
	namespace, err := at.getNamespace(ctx, env.Namespace)
	if err != nil || at.ownership(namespace, env) != current {
		return nil, err
	}
	resource, err := at.client.Resolve(ctx, kind)
	if kubeclient.IsUnknownKind(err) {
		return nil, nil
	}
	if err != nil || !resource.Namespaced {
		return nil, err
	}

	collection := kubeclient.For[*unstructured.Unstructured](at.client, resource).In(env.Namespace)
	for live, err := range collection.All(ctx, kubeclient.ListOptions{Limit: lookupPageSize}) {
		if err != nil {
			return nil, fmt.Errorf("list %s in namespace %s: %w", resource.Plural, env.Namespace, err)
		}
		live.SetGroupVersionKind(kind)
		encoded, err := live.MarshalJSON()
		if err != nil {
			return nil, err
		}
		e.readBytes += len(encoded)
		if e.readBytes > source.MaxBytes {
			return nil, fault.TooLarge.Errorf("the objects of the kinds that are looked up are larger than %d MiB", source.MaxBytes>>20)
		}
		objects = append(objects, live.Object)
	}
	return objects, nil
}

// visibleSecrets leaves out whatever is or may be a copy, and adds the Secrets that the last push has yet to write:
// a chart that is upgraded counts on finding them.
func (e *chartEnvironment) visibleSecrets(ctx context.Context, live []map[string]any) ([]map[string]any, error) {
	previous, err := e.previousPlan(ctx)
	if err != nil {
		return nil, err
	}
	byName := map[string]map[string]any{}
	for _, secret := range live {
		byName[object.String(secret, "metadata", "name")] = secret
	}
	// Of those that Postern wrote, only the record knows which are copies. One that it no longer lists may be one.
	visible := maps.Clone(byName)
	maps.DeleteFunc(visible, func(_ string, secret map[string]any) bool {
		return object.String(secret, "metadata", "labels", Label) != "" && !isHelmHook(secret)
	})

	for index, it := range e.pending.base.Value.Items {
		switch {
		case it.APIVersion != "v1" || it.Kind != "Secret", it.finished():
		case it.Copied:
			delete(visible, it.Name)
		case byName[it.Name] != nil && !it.pending():
			visible[it.Name] = byName[it.Name]
		case previous.Manifests != nil:
			visible[it.Name] = asStored(previous.Manifests[index])
		}
	}

	var secrets []map[string]any
	for _, name := range slices.Sorted(maps.Keys(visible)) {
		if !slices.Contains(e.options.CopiedSecrets, name) {
			secrets = append(secrets, visible[name])
		}
	}
	return secrets, nil
}

// asStored moves a Secret's stringData to data, as the apiserver does.
func asStored(secret map[string]any) map[string]any {
	data := map[string]any{}
	maps.Copy(data, object.Map(secret, "data"))
	for key := range object.Map(secret, "stringData") {
		data[key] = base64.StdEncoding.EncodeToString([]byte(object.String(secret, "stringData", key)))
	}
	stored := maps.Clone(secret)
	stored["data"] = data
	delete(stored, "stringData")
	return stored
}
