package policies_test

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// dice makes pods that meet the restricted standard except where they stray, so that
// many pods fail one check only, and a mistake in that check cannot hide behind another.
type dice struct {
	*rand.Rand
	strayOneIn int
}

func (d dice) strays() bool { return d.IntN(d.strayOneIn) == 0 }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// usually gives the usual value or, on straying, one of the others.
func usually[T any](d dice, usual T, others ...T) T {
	if d.strays() {
		return oneOf(d, others...)
	}
	return usual
}

func randomPod(seed uint64) *corev1.Pod {
	d := dice{Rand: rand.New(rand.NewPCG(seed, 0))}
	d.strayOneIn = oneOf(d, 4, 15, 50)
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("seed-%d", seed), Annotations: d.annotations()},
		Spec: corev1.PodSpec{
			HostNetwork:     d.strays(),
			HostPID:         d.strays(),
			HostIPC:         d.strays(),
			HostUsers:       oneOf(d, nil, nil, new(true), new(false)),
			OS:              oneOf(d, nil, nil, nil, &corev1.PodOS{Name: corev1.Linux}, &corev1.PodOS{Name: corev1.Windows}),
			SecurityContext: usually(d, d.podContext(), nil),
			Containers:      []corev1.Container{d.container("app")},
		},
	}
	for i := range d.IntN(2) {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, d.container(fmt.Sprint("init-", i)))
	}
	for i := range d.IntN(2) {
		common := corev1.EphemeralContainerCommon(d.container(fmt.Sprint("debug-", i)))
		pod.Spec.EphemeralContainers = append(pod.Spec.EphemeralContainers, corev1.EphemeralContainer{EphemeralContainerCommon: common})
	}
	for i := range d.IntN(3) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("volume-", i), VolumeSource: d.volumeSource()})
	}
	return pod
}

func (d dice) annotations() map[string]string {
	return map[string]string{
		"example.com/note": "unconfined",
		"container.apparmor.security.beta.kubernetes.io/app": usually(d, "runtime/default", "", "localhost/strict", "unconfined", "localhost"),
	}
}

func (d dice) podContext() *corev1.PodSecurityContext {
	return &corev1.PodSecurityContext{
		RunAsNonRoot:    usually(d, new(true), nil, nil, new(false)),
		RunAsUser:       d.user(),
		SeccompProfile:  usually(d, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}, nil, d.seccomp()),
		AppArmorProfile: usually(d, nil, d.appArmor()),
		SELinuxOptions:  usually(d, nil, d.seLinux()),
		WindowsOptions:  usually(d, nil, d.windows()),
		Sysctls: []corev1.Sysctl{{Name: usually(d,
			oneOf(d, "kernel.shm_rmid_forced", "net.ipv4.tcp_rmem", "net.ipv4.tcp_notsent_lowat", "net.ipv4.tcp_fin_timeout"),
			"kernel.msgmax", "net.core.somaxconn", "net/ipv4/tcp_rmem", "")}},
	}
}

func (d dice) container(name string) corev1.Container {
	return corev1.Container{
		Name:            name,
		Image:           "example.com/app:1",
		Ports:           []corev1.ContainerPort{{ContainerPort: 80}, {ContainerPort: 443, HostPort: usually[int32](d, 0, 443)}},
		LivenessProbe:   usually(d, nil, d.probe()),
		ReadinessProbe:  usually(d, nil, d.probe()),
		StartupProbe:    usually(d, nil, d.probe()),
		Lifecycle:       usually(d, nil, &corev1.Lifecycle{PostStart: d.hook()}, &corev1.Lifecycle{PreStop: d.hook()}),
		SecurityContext: usually(d, d.containerContext(), nil, &corev1.SecurityContext{}),
	}
}

func (d dice) containerContext() *corev1.SecurityContext {
	capabilities := &corev1.Capabilities{
		Drop: usually(d, []corev1.Capability{"NET_RAW", "ALL"}, nil, []corev1.Capability{"all"}),
		Add:  []corev1.Capability{usually[corev1.Capability](d, "NET_BIND_SERVICE", "CHOWN", "SETUID", "NET_RAW", "CAP_CHOWN", "ALL")},
	}
	return &corev1.SecurityContext{
		Privileged:               usually(d, nil, new(true), new(false)),
		AllowPrivilegeEscalation: usually(d, new(false), nil, new(true)),
		Capabilities:             usually(d, capabilities, nil),
		RunAsNonRoot:             usually(d, oneOf(d, nil, new(true)), new(false)),
		RunAsUser:                d.user(),
		ProcMount:                usually(d, nil, new(corev1.DefaultProcMount), new(corev1.UnmaskedProcMount)),
		SeccompProfile:           usually(d, oneOf(d, nil, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeLocalhost}), d.seccomp()),
		AppArmorProfile:          usually(d, nil, d.appArmor()),
		SELinuxOptions:           usually(d, nil, d.seLinux()),
		WindowsOptions:           usually(d, nil, d.windows()),
	}
}

func (d dice) user() *int64 { return usually(d, nil, new(int64(0)), new(int64(1000))) }

func (d dice) seccomp() *corev1.SeccompProfile {
	return &corev1.SeccompProfile{Type: oneOf[corev1.SeccompProfileType](d, "RuntimeDefault", "Localhost", "Unconfined", "")}
}

func (d dice) appArmor() *corev1.AppArmorProfile {
	return &corev1.AppArmorProfile{Type: oneOf[corev1.AppArmorProfileType](d, "RuntimeDefault", "Localhost", "Unconfined", "")}
}

func (d dice) seLinux() *corev1.SELinuxOptions {
	return &corev1.SELinuxOptions{
		Type:  oneOf(d, "", "container_t", "container_init_t", "container_kvm_t", "container_engine_t", "spc_t"),
		User:  oneOf(d, "", "", "", "system_u"),
		Role:  oneOf(d, "", "", "", "system_r"),
		Level: oneOf(d, "", "s0"),
	}
}

func (d dice) windows() *corev1.WindowsSecurityContextOptions {
	return &corev1.WindowsSecurityContextOptions{HostProcess: oneOf(d, nil, new(true), new(false))}
}

func (d dice) hook() *corev1.LifecycleHandler {
	host := oneOf(d, "", "db.example.com")
	return oneOf(d,
		&corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{Host: host}},
		&corev1.LifecycleHandler{TCPSocket: &corev1.TCPSocketAction{Host: host}})
}

func (d dice) probe() *corev1.Probe {
	action := d.hook()
	return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: action.HTTPGet, TCPSocket: action.TCPSocket}}
}

func (d dice) volumeSource() corev1.VolumeSource {
	safe := oneOf(d, []corev1.VolumeSource{
		{ConfigMap: &corev1.ConfigMapVolumeSource{}},
		{CSI: &corev1.CSIVolumeSource{}},
		{DownwardAPI: &corev1.DownwardAPIVolumeSource{}},
		{EmptyDir: &corev1.EmptyDirVolumeSource{}},
		{Ephemeral: &corev1.EphemeralVolumeSource{}},
		{Image: &corev1.ImageVolumeSource{}},
		{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}},
		{Projected: &corev1.ProjectedVolumeSource{}},
		{Secret: &corev1.SecretVolumeSource{}},
	}...)
	return usually(d, safe, []corev1.VolumeSource{
		{HostPath: &corev1.HostPathVolumeSource{Path: "/etc"}},
		{NFS: &corev1.NFSVolumeSource{Path: "/exports"}},
		{ISCSI: &corev1.ISCSIVolumeSource{}},
	}...)
}
