package install_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// A pod is a Deployment's container, run as a process with the pod's token, variables and volume.
type pod struct {
	harness.Endpoint
	*child.Process
	port int
	// volume is the folder that stands in for the mount.
	volume string
}

func (s site) startPod(t *testing.T, deployment string) pod {
	t.Helper()
	spec := get[*appsv1.Deployment](t, s.Cluster, kubeclient.Deployments, s.system, deployment).Spec.Template.Spec
	container, started := spec.Containers[0], pod{port: sandboxtest.FreePort(t), volume: t.TempDir()}
	s.project(t, spec.Volumes[0].Projected, started.volume)

	account := s.Cluster.As(t, s.Cluster.Token(t, s.system, spec.ServiceAccountName))
	process := harness.New(t).With("POSTERN_API_TOKEN", "").With("KUBECONFIG", account.Kubeconfig)
	process.Binary = s.Binary
	for _, variable := range container.Env {
		value := strings.Replace(variable.Value, container.VolumeMounts[0].MountPath, started.volume, 1)
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "status.podIP" {
			value = "127.0.0.1"
		}
		if variable.Name == "POSTERN_WAKE_LISTEN" {
			value = loopback.Address(sandboxtest.FreePort(t))
		}
		process = process.With(variable.Name, value)
		if variable.Name == "POSTERN_API_TOKEN_FROM" {
			started.Token, _, _ = strings.Cut(readFile(t, strings.TrimPrefix(value, "file:")), "\n")
		}
	}
	started.Process = process.With("POSTERN_LISTEN", loopback.Address(started.port)).Start(t, container.Args...)

	// A kubelet's probe does not verify the certificate either.
	probe, transport := container.ReadinessProbe.HTTPGet, &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	t.Cleanup(transport.CloseIdleConnections)
	started.URL = strings.ToLower(string(probe.Scheme)) + "://" + loopback.Address(started.port)
	started.Client = &http.Client{Transport: transport}
	ctx, cancel := context.WithTimeout(t.Context(), sandboxtest.Patience)
	defer cancel()
	must.Succeed(t, started.Await(ctx, func(context.Context) error {
		reply, err := started.Try(t, http.MethodGet, probe.Path, nil)
		if err == nil && reply.Status != http.StatusOK {
			return errors.New(reply.String())
		}
		return err
	}))
	return started
}

// project writes a projected volume's files, as a kubelet does at a pod's start and after each change.
func (s site) project(t *testing.T, volume *corev1.ProjectedVolumeSource, folder string) {
	t.Helper()
	for _, source := range volume.Sources {
		var (
			items []corev1.KeyToPath
			data  = map[string][]byte{}
		)
		if from := source.ConfigMap; from != nil {
			found := get[*corev1.ConfigMap](t, s.Cluster, kubeclient.ConfigMaps, s.system, from.Name)
			if items = from.Items; found.BinaryData != nil {
				data = found.BinaryData
			}
			for key, text := range found.Data {
				data[key] = []byte(text)
			}
		} else {
			found, err := kubeclient.For[*corev1.Secret](s.Cluster.Client, kubeclient.Secrets).In(s.system).Get(t.Context(), source.Secret.Name)
			if apierrors.IsNotFound(err) && source.Secret.Optional != nil {
				continue
			}
			must.Succeed(t, err)
			items, data = source.Secret.Items, found.Data
		}
		for _, item := range items {
			content, found := data[item.Key]
			if !found {
				t.Fatalf("the volume names the key %s, which does not exist", item.Key)
			}
			file := filepath.Join(folder, item.Path)
			must.Succeed(t, errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, content, 0o600)))
		}
	}
}

// startAdmission starts replicas behind the Service, each connection going to the next.
func (s site) startAdmission(t *testing.T, replicas int) (pods []pod) {
	t.Helper()
	for range replicas {
		pods = append(pods, s.startPod(t, s.name))
	}
	listener, err := net.Listen("tcp", loopback.Address(0))
	must.Succeed(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for turn := 0; ; turn++ {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(caller, pods[turn%len(pods)].port)
		}
	}()
	s.Cluster.Route(t, s.system, 443, listener.Addr().(*net.TCPAddr).Port)
	return pods
}

func forward(caller net.Conn, port int) {
	defer func() { _ = caller.Close() }()
	replica, err := net.Dial("tcp", loopback.Address(port))
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(replica, caller)
		_ = replica.Close()
	}()
	_, _ = io.Copy(caller, replica)
}
