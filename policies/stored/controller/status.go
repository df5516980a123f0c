package controller

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"postern.dev/postern/internal/document/clip"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies/stored"
)

// maxMessage is well below the 32 KiB that a condition's message may have.
const maxMessage = 4096

// fields are part of a status. Each tool has its own shape.
type fields = map[string]any

// A report is all there is to say about one object.
type report struct {
	object *stored.Object
	// id stands where Gatekeeper puts the name of its pod.
	id  string
	now time.Time

	problems      []string
	missingRights []string
	missingRules  error
	// defined is set once a template's kind exists, and definitionErr is why it could not be written.
	defined       bool
	definitionErr error
}

// patch gives the status that the object's own tool would write, or nil if that writes none.
func (r report) patch() fields {
	o := r.object
	switch kind := o.GetKind(); {
	case o.IsTemplate():
		return fields{"status": fields{"created": r.defined, "byPod": r.byPod("templateUID", "")}}
	case o.IsConstraint():
		return fields{"status": fields{"byPod": r.byPod("constraintUID", "enforced")}}
	case kind == "SyncSet", kind == "PolicyException":
		return nil
	case kind == "ExpansionTemplate":
		return fields{"status": fields{"byPod": r.byPod("templateUID", "")}}
	case kind == "Config":
		return fields{"status": fields{"byPod": r.byPod("configUID", "")}}
	case kind == "Provider":
		return fields{"status": fields{"byPod": r.byPod("providerUID", "active")}}
	case o.Tool() == stored.Gatekeeper:
		return fields{"status": fields{"byPod": r.byPod("mutatorUID", "enforced")}}
	case o.Tool() == stored.KubeMgmt:
		return fields{"metadata": fields{"annotations": fields{stored.StatusAnnotation: r.annotation()}}}
	case o.Resource.Group == "policies.kyverno.io":
		return fields{"status": fields{"conditionStatus": r.conditionStatus()}}
	}
	// Argo CD's check of a Kyverno policy asks for this very message.
	ready := r.condition("Ready", "Ready", r.failures(), object.Map(o.Object, "status"))
	return fields{"status": fields{"conditions": []fields{ready}}}
}

func (r report) failures() []string {
	return slices.Concat(r.problems, r.missingRights, messages(r.definitionErr, r.missingRules))
}

func messages(errs ...error) (all []string) {
	for _, err := range errs {
		if err != nil {
			all = append(all, err.Error())
		}
	}
	return all
}

func summary(failures ...string) string {
	return clip.Bytes(strings.Join(failures, "; "), maxMessage)
}

// byPod is Gatekeeper's list, with one entry for all replicas. The keys name the object's UID, and whether it is in force.
func (r report) byPod(uidKey, inForceKey string) []fields {
	entry := fields{
		"id": r.id, uidKey: string(r.object.GetUID()), "observedGeneration": r.object.GetGeneration(),
		"operations": []string{"mutation-webhook", "status", "webhook"},
	}
	var errs []fields
	for _, message := range r.failures() {
		failure := fields{"message": summary(message)}
		if r.object.IsTemplate() || r.object.IsConstraint() {
			failure["code"] = "ingest_error"
		}
		errs = append(errs, failure)
	}
	if len(errs) > 0 {
		entry["errors"] = errs
	}
	if inForceKey != "" {
		entry[inForceKey] = len(errs) == 0
	}
	return []fields{entry}
}

// annotation is kube-mgmt's.
func (r report) annotation() string {
	status := fields{"status": "ok"}
	if failures := r.failures(); len(failures) > 0 {
		status = fields{"status": "error", "error": fields{"code": "invalid_parameter", "message": summary(failures...)}}
	}
	text, _ := json.Marshal(status) // it holds only text
	return string(text)
}

// conditionStatus is that of Kyverno's policies in CEL.
func (r report) conditionStatus() fields {
	last := object.Map(r.object.Object, "status", "conditionStatus")
	return fields{
		"ready": len(r.failures()) == 0, "message": summary(r.failures()...),
		"conditions": []fields{
			r.condition("WebhookConfigured", "Webhook configured.", slices.Concat(r.problems, messages(r.missingRules)), last),
			r.condition("RBACPermissionsGranted", "Postern may read all that the policy needs.", r.missingRights, last),
		},
	}
}

// condition keeps the time of the last transition, which it finds under conditions in the last status.
func (r report) condition(name, success string, failures []string, last fields) fields {
	condition := fields{
		"type": name, "status": "True", "reason": "Succeeded", "message": success,
		"observedGeneration": r.object.GetGeneration(), "lastTransitionTime": r.now.UTC().Format(time.RFC3339),
	}
	if len(failures) > 0 {
		maps.Copy(condition, fields{"status": "False", "reason": "Failed", "message": summary(failures...)})
	}
	for _, old := range object.Maps(last, "conditions") {
		if old["type"] == name && old["status"] == condition["status"] {
			condition["lastTransitionTime"] = old["lastTransitionTime"]
		}
	}
	return condition
}
