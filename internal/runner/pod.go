package runner

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"postern.dev/postern/internal/naming"
)

const (
	runnerLabel       = "postern.dev/runner"
	runAnnotation     = "postern.dev/run"
	expiresAnnotation = "postern.dev/expires-at"
	formatAnnotation  = "postern.dev/format"
	format            = "1"

	containerName = "runner"
	portVariable  = "PORT"
	runVariable   = "POSTERN_RUN"
)

// PodName returns the name of a run's pod.
func PodName(owner naming.Module, run string) string {
	return naming.UniqueSlug("run-"+run, string(owner), run)
}

// Pod returns the pod that the named runner gives a run. It meets the restricted Pod Security Standard.
func (rs Runners) Pod(name string, owner naming.Module, run string, now time.Time) *corev1.Pod {
	r := rs[name]
	labels := owner.Labels()
	maps.Copy(labels, r.Labels)
	labels[runnerLabel] = name
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.Namespace, Name: PodName(owner, run), Labels: labels,
			Annotations: map[string]string{runAnnotation: run, formatAnnotation: format, expiresAnnotation: r.expiry(now)},
		},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{r.container(run)},
			// A restarted runner would have forgotten its jobs, and would hide why.
			RestartPolicy:                corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:        new(int64(cmp.Or(r.MaxLifetime.Duration, defaultMaxLifetime).Seconds())),
			ServiceAccountName:           r.ServiceAccount,
			AutomountServiceAccountToken: new(r.ServiceAccount != ""),
			EnableServiceLinks:           new(false),
			NodeSelector:                 r.NodeSelector,
			Tolerations:                  r.Tolerations,
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(cmp.Or(r.User, defaultUser)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		},
	}
	for _, secret := range r.ImagePullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: secret})
	}
	return pod
}

func (r Runner) container(run string) corev1.Container {
	port := cmp.Or(r.Port, defaultPort)
	c := corev1.Container{
		Name: containerName, Image: r.Image, Args: r.Args, Resources: r.Resources,
		Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: port}},
		Env:   []corev1.EnvVar{{Name: portVariable, Value: strconv.Itoa(int(port))}, {Name: runVariable, Value: run}},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}},
			PeriodSeconds: 1,
		},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	for _, name := range slices.Sorted(maps.Keys(r.Env)) {
		// The kubelet would expand $(NAME), and turn $$ into $.
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: strings.ReplaceAll(r.Env[name], "$", "$$")})
	}
	for _, secret := range r.EnvFromSecrets {
		source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secret}}
		c.EnvFrom = append(c.EnvFrom, corev1.EnvFromSource{SecretRef: source})
	}
	return c
}

func (r Runner) idleTimeout() time.Duration {
	return cmp.Or(r.IdleTimeout.Duration, defaultIdleTimeout)
}

// expiry is a tenth later than the idle timeout requires, so that not every call has to patch the pod.
func (r Runner) expiry(now time.Time) string {
	return now.Add(r.idleTimeout()).Add(r.idleTimeout() / 10).UTC().Format(time.RFC3339Nano)
}

// expiresAt is long past for a pod whose annotation was damaged.
func expiresAt(pod metav1.Object) time.Time {
	at, _ := time.Parse(time.RFC3339, pod.GetAnnotations()[expiresAnnotation])
	return at
}

// portOf asks the pod, because the configuration may have changed since it was made.
func portOf(pod *corev1.Pod) int32 {
	for _, c := range pod.Spec.Containers {
		if c.Name == containerName && len(c.Ports) > 0 {
			return c.Ports[0].ContainerPort
		}
	}
	return defaultPort
}
