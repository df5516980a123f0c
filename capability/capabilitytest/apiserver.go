package capabilitytest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/internal/operator/binding"
)

// objectPath captures the API's root, the namespace, the plural, the name and the subresource.
var objectPath = regexp.MustCompile(`^(/api/[^/]+|/apis/[^/]+/[^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/(status))?$`)

// An apiserver answers the calls that callbacks and the store make, from memory.
type apiserver struct {
	now   func() time.Time
	names atomic.Int64

	mu      sync.Mutex
	objects map[objectKey]*unstructured.Unstructured
	version int
	changes []binding.Event
	// history has the write that made each version, for watches.
	history watch.History[keyedChange]
}

type keyedChange struct {
	key objectKey
	binding.Event
}

func (a *apiserver) generateName(prefix string) string {
	return fmt.Sprintf("%s%05d", prefix, a.names.Add(1))
}

func (a *apiserver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Query().Has("watch") && a.serveWatch(w, r) {
		return
	}
	answer, err := a.answer(r)
	if err != nil {
		refusal, known := errors.AsType[*apierrors.StatusError](err)
		if !known {
			refusal = apierrors.NewBadRequest(err.Error())
		}
		refusal.ErrStatus.Kind = "Status"
		w.WriteHeader(int(refusal.ErrStatus.Code))
		answer = refusal.ErrStatus
	}
	_ = json.NewEncoder(w).Encode(answer) // the client reports a broken answer
}

// serveWatch streams a collection's changes after a version, until the client leaves. It declines any other watch.
func (a *apiserver) serveWatch(w http.ResponseWriter, r *http.Request) (served bool) {
	parts, query := objectPath.FindStringSubmatch(r.URL.Path), r.URL.Query()
	version, versionErr := strconv.Atoi(query.Get("resourceVersion"))
	selector, selectorErr := labels.Parse(query.Get("labelSelector"))
	if parts == nil || query.Has("fieldSelector") || versionErr != nil || version < 0 || selectorErr != nil {
		return false
	}

	collection := objectKey{root: parts[1], namespace: parts[2], plural: parts[3]}
	response := http.NewResponseController(w)
	_ = response.Flush() // here and below, the client reports a broken stream
	a.history.Follow(r.Context(), version, func(change keyedChange) {
		if collection.holds(change.key) && selector.Matches(labels.Set(change.Object.GetLabels())) {
			_ = json.NewEncoder(w).Encode(map[string]any{"type": change.Type, "object": change.Object})
			_ = response.Flush()
		}
	})
	return true
}

func (a *apiserver) answer(r *http.Request) (any, error) {
	parts, query := objectPath.FindStringSubmatch(r.URL.Path), r.URL.Query()
	if parts == nil || query.Has("watch") || query.Has("fieldSelector") {
		return nil, fmt.Errorf("capabilitytest does not serve %s", r.URL.RequestURI())
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	key := objectKey{root: parts[1], namespace: parts[2], plural: parts[3], name: parts[4]}
	w := write{key: key, status: parts[5] != "", dryRun: query.Has("dryRun")}
	patchType := types.PatchType(r.Header.Get("Content-Type"))
	old := a.objects[w.key]
	switch {
	case r.Method == http.MethodGet && w.key.name == "":
		selector, err := labels.Parse(query.Get("labelSelector"))
		if err != nil {
			return nil, err
		}
		version := metav1.ListMeta{ResourceVersion: strconv.Itoa(a.version)}
		return map[string]any{"kind": "List", "metadata": version, "items": a.list(w.key, selector)}, nil
	case r.Method == http.MethodPost, old == nil && patchType == types.ApplyYAMLPatchType:
		return a.create(w, body)
	case old == nil:
		return nil, apierrors.NewNotFound(w.key.resource(), w.key.name)
	case r.Method == http.MethodGet:
		return old, nil
	case r.Method == http.MethodDelete:
		var options metav1.DeleteOptions
		if err := json.Unmarshal(body, &options); err != nil {
			return nil, err
		}
		w.dryRun = len(options.DryRun) > 0
		return old, a.delete(w, old, ptr.Deref(options.Preconditions, metav1.Preconditions{}))
	case r.Method == http.MethodPatch:
		if body, err = patched(old, patchType, body); err != nil {
			return nil, err
		}
	}
	return a.update(w, old, body)
}

func patched(old *unstructured.Unstructured, patchType types.PatchType, patch []byte) ([]byte, error) {
	stored, err := old.MarshalJSON()
	if err != nil {
		return nil, err
	}
	if patchType != types.JSONPatchType {
		return jsonpatch.MergePatch(stored, patch)
	}
	steps, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, err
	}
	return steps.Apply(stored)
}
