package capabilitytest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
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
}

func (a *apiserver) generateName(prefix string) string {
	return fmt.Sprintf("%s%05d", prefix, a.names.Add(1))
}

func (a *apiserver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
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
		return map[string]any{"kind": "List", "items": a.list(w.key, selector)}, nil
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
