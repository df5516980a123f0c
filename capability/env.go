package capability

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/kubeclient"
)

// An Env is what every callback has to work with. On a dry run, its store and
// its client write nothing.
type Env struct {
	// Owner is MODULE.postern.dev/CAPABILITY: the capability's finalizer, field
	// manager and status annotation.
	Owner string
	Store Store
	// Client fails with [kubeclient.ErrNoCluster] where there is none.
	Client *kubeclient.Client
	Log    *slog.Logger
	// Now is the clock that tests replace.
	Now func() time.Time
}

// envOf gives the Env that package operator put in a callback's context.
func envOf(ctx context.Context) Env { return ctx.Value(binding.EnvKey{}).(Env) }

// Apply creates or updates an object by forced server-side apply, and fills it
// in with what the cluster then holds. Of a built-in kind it claims only the
// fields that you set. A type of your own is sent as its JSON tags say, so a
// false, 0 or "" is claimed unless its field has omitempty or omitzero.
func (e Env) Apply(ctx context.Context, object metav1.Object) error {
	resource, known := binding.ResourceOf(object)
	if !known {
		var err error
		if resource, err = e.Client.Resolve(ctx, binding.KindOf(object)); err != nil {
			return fmt.Errorf("apply %s: %w", object.GetName(), err)
		}
	}
	fields, err := encodeSet(object)
	if err != nil {
		return err
	}
	applied, err := kubeclient.For[*unstructured.Unstructured](e.Client, resource).
		Apply(ctx, &unstructured.Unstructured{Object: fields}, kubeclient.ApplyOptions{FieldManager: e.Owner, Force: true})
	if err != nil {
		return fmt.Errorf("apply %s %s: %w", resource.Kind, object.GetName(), err)
	}
	reflect.ValueOf(object).Elem().SetZero()
	return decodeInto(object, applied.Object)
}

// The apiserver's limits on an Event, in bytes.
const (
	maxEventWord = 128
	maxEventNote = 1024
)

// Event records what kubectl describe shows about an object. The type is
// corev1.EventTypeNormal or corev1.EventTypeWarning, and the reason one
// UpperCamelCase word.
//
// Events are best effort: one that is refused, as all are in a namespace that is
// being deleted, is logged. The error is always nil.
func (e Env) Event(ctx context.Context, object metav1.Object, eventType, reason, note string) error {
	namespace := cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
	hostname, _ := os.Hostname() // empty after an error
	apiVersion, kind := binding.KindOf(object).ToAPIVersionAndKind()
	event := &eventsv1.Event{
		ObjectMeta:          metav1.ObjectMeta{Namespace: namespace, GenerateName: SanitizeName(object.GetName()) + "-"},
		EventTime:           metav1.NewMicroTime(e.Now()),
		ReportingController: e.Owner,
		ReportingInstance:   clip(cmp.Or(hostname, e.Owner), maxEventWord),
		Type:                eventType,
		Action:              clip(reason, maxEventWord),
		Reason:              clip(reason, maxEventWord),
		Note:                clip(note, maxEventNote),
		Regarding: corev1.ObjectReference{
			APIVersion: apiVersion, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		},
	}
	events, _ := binding.ResourceOf(event)
	if _, err := kubeclient.For[*eventsv1.Event](e.Client, events).Create(ctx, event); err != nil {
		e.Log.WarnContext(ctx, "event not recorded", "reason", reason, "regarding", kind+"/"+object.GetName(), "error", err)
	}
	return nil
}

func clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}
