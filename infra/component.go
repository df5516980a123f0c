package infra

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

// A role is one of the jobs that get an identity of their own. Its text is also its key in the values.
type role string

const (
	admitter    role = "admission"
	provisioner role = "provisioner"
	watcher     role = "watcher"
)

// A component is a Deployment or a Lambda function, with all that it may do and read.
type component struct {
	Name      string         `json:"name"`
	Functions string         `json:"functions"`
	Subject   rbacv1.Subject `json:"subject"`
	// Token is the key of the secret that opens its API.
	Token       string                    `json:"token"`
	Grants      []grant                   `json:"grants"`
	Sources     []corev1.VolumeProjection `json:"sources,omitempty"`
	ContentHash string                    `json:"contentHash,omitempty"`
}

func (c *component) serves(function string) bool {
	return slices.Contains(strings.Split(c.Functions, ","), function)
}

func (d *Spec) deriveComponents() {
	d.derived.Components = map[role]*component{}
	inPods := d.derived.Lambda == nil
	if d.HasWebhooks() {
		// On Lambda the webhook secret is all that admission holds, and these two would need a token.
		d.addComponent(admitter, []string{"mutate", "validate"}, onlyIf(inPods, "monitor", "doctor"))
	}
	d.addComponent(provisioner, []string{"provision", "status", "teardown", "runs", "events"}, []string{"tick", "doctor", "console"})
	if d.module.Capabilities.NeedsWatcher() {
		d.addComponent(watcher, []string{"watch"}, append(onlyIf(inPods, "doctor"), "tick"))
	}
}

// addComponent adds one if the configuration turns on any of its main functions.
func (d *Spec) addComponent(r role, main, auxiliary []string) {
	isOff := func(function string) bool { return !d.serves(function) }
	if main = slices.DeleteFunc(main, isOff); len(main) == 0 {
		return
	}
	c := &component{Name: d.nameOf(r), Functions: strings.Join(append(main, slices.DeleteFunc(auxiliary, isOff)...), ","), Token: "monitorToken"}
	switch r {
	case admitter:
		c.Name = string(d.derived.Name)
	case provisioner:
		c.Token = "apiToken"
	}
	c.Subject = rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: d.derived.Namespace, Name: c.Name}
	if d.derived.Lambda != nil { // an AWS role's user name changes with each session
		c.Subject = rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: string(d.derived.Name) + ":" + string(r)}
	}
	d.derived.Components[r] = c
}

func (d *Spec) serves(function string) bool {
	return len(d.module.Config.Functions) == 0 || slices.Contains(d.module.Config.Functions, function)
}

func (d *Spec) nameOf(r role) string { return string(d.derived.Name) + "-" + string(r) }

func onlyIf[T any](condition bool, items ...T) []T {
	if condition {
		return items
	}
	return nil
}
