package infra

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"postern.dev/postern/infra/internal/rbac"
	"postern.dev/postern/internal/naming"
)

// A role is one of the jobs that get an identity of their own. Its text is also its key in the chart's values.
type role string

const (
	admitter    role = "admission"
	provisioner role = "provisioner"
	watcher     role = "watcher"
	auditor     role = "auditor"
)

// A component is a Deployment or a Lambda function, with all that it may do and read.
type component struct {
	Name      string         `json:"name"`
	Functions string         `json:"functions"`
	Subject   rbacv1.Subject `json:"subject"`
	// Token is the key of the secret that opens its API.
	Token       string                    `json:"token"`
	Roles       []rbac.Role               `json:"grants"`
	Sources     []corev1.VolumeProjection `json:"sources,omitempty"`
	ContentHash string                    `json:"contentHash,omitempty"`
}

// serves may be called on nil.
func (c *component) serves(function string) bool {
	return c != nil && slices.Contains(strings.Split(c.Functions, ","), function)
}

// componentsOf gives a component to each role that has work to do, for which one of its main functions must be turned on.
func componentsOf(m Module, hasWebhooks, onLambda bool) map[role]*component {
	components := map[role]*component{}
	add := func(r role, main, auxiliary string) {
		isOff := func(function string) bool { return !m.serves(function) }
		if slices.ContainsFunc(strings.Fields(main), m.serves) {
			components[r] = newComponent(m.Config.Name, r, slices.DeleteFunc(strings.Fields(main+" "+auxiliary), isOff), onLambda)
		}
	}

	// On Lambda, admission holds no token to guard monitor and doctor with, and the watcher and the auditor have no URL.
	admitterExtras, watcherExtras := "monitor doctor", "doctor tick"
	if onLambda {
		admitterExtras, watcherExtras = "", "tick"
	}
	if hasWebhooks {
		add(admitter, "mutate validate", admitterExtras)
	}
	add(provisioner, "provision status teardown runs events", "tick doctor console")
	if m.Capabilities.NeedsWatcher() {
		add(watcher, "watch", watcherExtras)
	}
	if m.Config.Audit.Interval.Duration > 0 {
		add(auditor, "audit", watcherExtras)
	}
	return components
}

func newComponent(module naming.Module, r role, functions []string, onLambda bool) *component {
	c := &component{Name: r.nameIn(module), Functions: strings.Join(functions, ","), Token: "monitorToken"}
	switch r {
	case admitter:
		c.Name = string(module)
	case provisioner:
		c.Token = "apiToken"
	}
	c.Subject = rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: module.SystemNamespace(), Name: c.Name}
	if onLambda { // an AWS role's user name changes with each session
		c.Subject = rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: string(module) + ":" + string(r)}
	}
	return c
}

func (r role) nameIn(module naming.Module) string { return string(module) + "-" + string(r) }

// namespacesOf lists the namespaces that the components' roles need: the module's own, and the user's but for those that every cluster has.
func namespacesOf(module naming.Module, components map[role]*component) (own, users []string) {
	names := sets.New(module.SystemNamespace())
	if c := components[admitter]; c != nil && c.Subject.Kind == rbacv1.ServiceAccountKind { // On Lambda it has no Secrets here.
		names.Insert(module.StoreNamespace())
	}
	for _, c := range components {
		for _, r := range c.Roles {
			names.Insert(r.Namespace)
		}
	}

	for _, name := range sets.List(names.Delete("", metav1.NamespaceDefault)) {
		switch {
		case slices.Contains(module.OwnNamespaces(), name):
			own = append(own, name)
		case !strings.HasPrefix(name, rbac.SystemPrefix):
			users = append(users, name)
		}
	}
	return own, users
}
