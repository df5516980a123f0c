// Package runner keeps one bare pod for each run, and talks to it through the apiserver's pod
// proxy. The pod is the run's only record. Start at Pool.Submit; pod.go builds the pod,
// record.go finds and changes it, and state.go says whether it can take jobs.
package runner

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
)

// Default is the runner of a job that names none.
const Default = "default"

const (
	defaultPort         = 8080
	defaultUser         = 65532
	defaultStartTimeout = 10 * time.Minute
	defaultIdleTimeout  = time.Hour
	defaultMaxLifetime  = 24 * time.Hour
)

// Runner is the template of a run's pod.
type Runner struct {
	Namespace        string                      `json:"namespace" doc:"The namespace of its pods, which must exist"`
	Image            string                      `json:"image" doc:"The image, which serves POST /jobs and GET /jobs/{job}"`
	Args             []string                    `json:"args,omitempty" doc:"Arguments in place of the image's own"`
	Port             int32                       `json:"port,omitempty" doc:"The port that it serves on; 8080 unless set"`
	User             int64                       `json:"user,omitempty" doc:"The numeric user that it runs as, never root; 65532 unless set"`
	Resources        corev1.ResourceRequirements `json:"resources,omitzero" doc:"The container's requests and limits"`
	ServiceAccount   string                      `json:"serviceAccount,omitempty" doc:"The pod's service account; without one, no token is mounted"`
	NodeSelector     map[string]string           `json:"nodeSelector,omitempty" doc:"Labels that the pod's node must have"`
	Tolerations      []corev1.Toleration         `json:"tolerations,omitempty" doc:"The pod's tolerations"`
	ImagePullSecrets []string                    `json:"imagePullSecrets,omitempty" doc:"Names of pull secrets in the namespace"`
	Labels           map[string]string           `json:"labels,omitempty" doc:"Further labels of the pod"`
	Env              map[string]string           `json:"env,omitempty" doc:"Environment variables that are not secret"`
	EnvFromSecrets   []string                    `json:"envFromSecrets,omitempty" doc:"Names of Secrets in the namespace, whose keys become environment variables"`

	StartTimeout metav1.Duration `json:"startTimeout,omitzero" doc:"How long a pod may take to become ready; 10m unless set"`
	IdleTimeout  metav1.Duration `json:"idleTimeout,omitzero" doc:"How long after the run's last call tick removes its pod; 1h unless set"`
	MaxLifetime  metav1.Duration `json:"maxLifetime,omitzero" doc:"How long a pod may run at all; 24h unless set"`
}

// Runners are runners by name.
type Runners map[string]Runner

// Validate reports everything that is wrong, by its key.
func (rs Runners) Validate() error {
	var p fault.Problems
	for _, name := range rs.Names() {
		p.Require(len(validation.IsDNS1123Label(name)) == 0, "runners: the name %q must be lower-case letters, digits and hyphens", name)
		for _, problem := range rs[name].problems() {
			p.Addf("runners.%s.%w", name, problem)
		}
	}
	return errors.Join(p...)
}

func (r Runner) problems() (p fault.Problems) {
	p.Require(len(validation.IsDNS1123Label(r.Namespace)) == 0, "namespace: %q is not the name of a namespace", r.Namespace)
	p.Require(r.Image != "", "image: it is required")
	p.Require(r.Port >= 0 && r.Port <= 65535, "port: %d is not a port", r.Port)
	p.Require(r.User >= 0, "user: %d is not a user", r.User)
	p.Require(r.MaxLifetime.Duration <= 0 || r.MaxLifetime.Duration >= time.Second, "maxLifetime: it must be a second or more")
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		p.Require(!strings.HasPrefix(key, "postern.dev/"), "labels: %q is Postern's own", key)
		reasons := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(r.Labels[key])...)
		p.Require(len(reasons) == 0, "labels: %s=%s is not a valid label", key, r.Labels[key])
	}
	for _, name := range slices.Sorted(maps.Keys(r.Env)) {
		p.Require(name != portVariable && name != runVariable, "env: Postern sets %s itself", name)
	}
	return p
}

// Names returns the names in order.
func (rs Runners) Names() []string { return slices.Sorted(maps.Keys(rs)) }

// Namespaces returns, in order and once each, the namespaces that pods are made in.
func (rs Runners) Namespaces() []string {
	var namespaces []string
	for _, r := range rs {
		namespaces = append(namespaces, r.Namespace)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// Rules returns all that Postern needs to be allowed in each of [Runners.Namespaces].
func Rules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list", "create", "patch", "delete"}},
		{APIGroups: []string{""}, Resources: []string{"pods/proxy"}, Verbs: []string{"get", "create"}},
	}
}
