package preview

import (
	"net/url"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/plan"
)

// A Status is where an environment or one of its objects stands.
type Status string

// The statuses. Failed is not final: an environment is ready again once its cause has gone.
const (
	Provisioning Status = "provisioning"
	Ready        Status = "ready"
	Failed       Status = "failed"
	Asleep       Status = "asleep"
	Deleting     Status = "deleting"
	TornDown     Status = "torn_down"
)

var statuses = []Status{Provisioning, Ready, Failed, Asleep, Deleting, TornDown}

// Changing reports whether the status will move on by itself.
func (s Status) Changing() bool { return s == Provisioning || s == Deleting }

// An Environment is the answer to every call about one.
type Environment struct {
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	Observation
	ExpiresAt *time.Time        `json:"expiresAt" doc:"When tick tears it down, unless a push renews it"`
	Vars      map[string]string `json:"vars" doc:"The variables of the newest push"`
	Hosts     []string          `json:"hosts,omitempty" doc:"Every host of its Ingresses and routes"`
	Warnings  []string          `json:"warnings,omitempty" doc:"What deserves a second look, even if it is ready"`

	Blueprint string          `json:"blueprint,omitempty"`
	Repo      string          `json:"repo,omitempty"`
	PR        int             `json:"pr,omitempty"`
	Key       string          `json:"key,omitempty"`
	Cluster   string          `json:"cluster,omitempty" doc:"The named cluster that it runs in, if not the default one"`
	CreatedAt time.Time       `json:"createdAt,omitzero"`
	PushedAt  time.Time       `json:"pushedAt,omitzero" doc:"When its plan last changed"`
	Expired   bool            `json:"expired,omitempty" doc:"True if its time ran out, rather than someone tearing it down"`
	Links     map[string]Link `json:"links,omitempty" doc:"Where each of its blueprint's links leads"`
	WakePath  string          `json:"wakePath,omitempty" doc:"While it is asleep: a path of the gateway that wakes it in a browser, with no token"`

	Pin       string            `json:"pin,omitempty" doc:"The commit that it stays at, whatever is pushed"`
	Overrides map[string]string `json:"overrides,omitempty" doc:"The variables that last across pushes"`

	Rewrites []plan.Change  `json:"rewrites,omitempty" doc:"From provision only: how the plan differs from the manifests"`
	Findings []Finding      `json:"findings,omitempty" doc:"From provision only: the policies' warnings"`
	DryRun   bool           `json:"dryRun,omitempty" doc:"True if nothing was written"`
	Changes  []apply.Change `json:"changes,omitempty" doc:"From a dry run only: what would be written"`
}

// OtherHosts are those that the URL does not show.
func (e Environment) OtherHosts() []string {
	address, err := url.Parse(ptr.Deref(e.URL, ""))
	return slices.DeleteFunc(slices.Clone(e.Hosts), func(host string) bool { return err == nil && host == address.Hostname() })
}

// An Observation is what the cluster said of an environment at one time.
type Observation struct {
	Status     Status         `json:"status" doc:"provisioning, ready, failed, asleep, deleting or torn_down"`
	Reason     string         `json:"reason" doc:"What it is waiting for, or why it failed"`
	URL        *string        `json:"url"`
	Objects    []Object       `json:"objects"`
	Shared     []Object       `json:"shared,omitempty" doc:"The definitions and singletons that it uses"`
	Outputs    map[string]any `json:"outputs,omitempty" doc:"The status fields of its kro instances"`
	ObservedAt time.Time      `json:"observedAt,omitzero" doc:"When the cluster was read"`
}

// An Object is the state of one of an environment's objects.
type Object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Status     Status `json:"status"`
	Reason     string `json:"reason,omitempty"`
}

func (o Object) String() string { return o.Kind + "/" + o.Name }

func objectOf(ref apply.Ref, status Status, reason string) Object {
	return Object{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, Status: status, Reason: reason}
}

// describe joins a record and an observation into a reply, in which objects and vars are never null.
func describe(rec envRecord, observation Observation) Environment {
	env := rec.Value
	described := Environment{
		ID: rec.Key, Namespace: env.Namespace, Observation: observation, Vars: env.Vars,
		Blueprint: env.Blueprint, Repo: env.Repo, PR: env.PR, Key: env.Key, Cluster: env.Cluster,
		CreatedAt: env.CreatedAt, PushedAt: env.PushedAt, Expired: env.Expired, Links: env.Links,
		Pin: env.Overrides.Pin, Overrides: env.Overrides.Vars,
	}
	if !env.deleted() {
		described.Hosts, described.Warnings = env.Hosts, env.Warnings
	}
	if !env.ExpiresAt.IsZero() && !env.deleted() {
		described.ExpiresAt = &env.ExpiresAt
	}
	if env.asleep() {
		described.WakePath = "/wake/" + rec.Key + "/" + env.Sleep.Key
	}
	if described.Objects == nil {
		described.Objects = []Object{}
	}
	if described.Vars == nil {
		described.Vars = map[string]string{}
	}
	return described.hiding(env.Secrets)
}
