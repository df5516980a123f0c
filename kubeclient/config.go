package kubeclient

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"postern.dev/postern/internal/fault"
)

// ErrNoCluster is what [Load] and [InCluster] return when nothing names a cluster.
var ErrNoCluster = fault.ErrNoCluster

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// Config says where an apiserver is and who calls it. Its JSON, its String and
// its log value leave the secrets out.
type Config struct {
	// Server is the apiserver's URL. It may have a path, as behind Rancher.
	Server string `json:"server"`
	// ServerName overrides the name that the server's certificate must have.
	ServerName string `json:"serverName,omitempty"`
	// CAFile or CAData holds the PEM roots to trust in place of the system's.
	CAFile             string `json:"caFile,omitempty"`
	CAData             []byte `json:"caData,omitempty"`
	InsecureSkipVerify bool   `json:"insecureSkipVerify,omitempty"`
	// ProxyURL overrides HTTPS_PROXY. It counts as a secret, for it can hold a password.
	ProxyURL string `json:"-"`

	// The bearer token comes from the first of these four that is set.
	// TokenFile is read again every minute, and after a 401.
	TokenSource TokenSource `json:"-"`
	TokenFile   string      `json:"tokenFile,omitempty"`
	Token       string      `json:"-"`
	Exec        *Exec       `json:"exec,omitempty"`

	// A client certificate, in PEM. Files are read again for each new connection, and after a 401.
	CertFile string `json:"certFile,omitempty"`
	KeyFile  string `json:"keyFile,omitempty"`
	CertData []byte `json:"certData,omitempty"`
	KeyData  []byte `json:"-"`

	// ImpersonateUser and ImpersonateGroups make every call as someone else.
	ImpersonateUser   string   `json:"impersonateUser,omitempty"`
	ImpersonateGroups []string `json:"impersonateGroups,omitempty"`

	// Namespace is the context's or the pod's namespace. The client itself never defaults to it.
	Namespace string `json:"namespace,omitempty"`
	// UserAgent also names the field manager of creates, updates and patches.
	UserAgent string `json:"userAgent,omitempty"`
	// Timeout bounds one call with its retries, but not a watch, [Client.Do] or a credential plugin. The default is 30 s.
	Timeout time.Duration `json:"timeout,omitempty"`

	// DiscoveryCache, if set, shares what [Client.Resolve] learns between processes.
	DiscoveryCache Cache `json:"-"`
	// OnWarning, if set, receives each warning that the apiserver sends.
	OnWarning func(text string) `json:"-"`
}

// A TokenSource makes a bearer token. It is asked again at the expiry, if that
// is not zero, and after a 401.
type TokenSource func(context.Context) (token string, expiry time.Time, err error)

// A Cache keeps values for a while, and may lose any of them.
type Cache interface {
	Get(ctx context.Context, key string) (value []byte, found bool)
	Set(ctx context.Context, key string, value []byte, ttl time.Duration)
}

// String gives the server's address and nothing secret.
func (c Config) String() string { return c.Server }

// LogValue gives the server's address and nothing secret.
func (c Config) LogValue() slog.Value { return slog.StringValue(c.Server) }

// Load finds the cluster: in the kubeconfig file, if one is named; else in the
// files of $KUBECONFIG; else by the pod's service account; else in
// ~/.kube/config. An empty contextName means the current context.
func Load(kubeconfig, contextName string) (Config, error) {
	if kubeconfig != "" {
		return FromKubeconfig(contextName, kubeconfig)
	}
	if list := os.Getenv("KUBECONFIG"); list != "" {
		return fromExisting(contextName, filepath.SplitList(list))
	}
	if contextName == "" {
		if config, err := InCluster(); !errors.Is(err, ErrNoCluster) {
			return config, err
		}
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return Config{}, ErrNoCluster
	}
	return fromExisting(contextName, []string{filepath.Join(home, ".kube", "config")})
}

// fromExisting passes over missing files, as kubectl does.
func fromExisting(contextName string, paths []string) (Config, error) {
	var existing []string
	for _, path := range paths {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			existing = append(existing, path)
		}
	}
	if len(existing) == 0 {
		return Config{}, fmt.Errorf("%w: there is no kubeconfig at %s", ErrNoCluster, strings.Join(paths, " or "))
	}
	return FromKubeconfig(contextName, existing...)
}

// InCluster uses the service account of the pod that it runs in.
func InCluster() (Config, error) {
	return inCluster(serviceAccountDir)
}

func inCluster(dir string) (Config, error) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return Config{}, fmt.Errorf("%w: this is not a pod", ErrNoCluster)
	}
	namespace, err := os.ReadFile(filepath.Join(dir, "namespace"))
	if errors.Is(err, fs.ErrNotExist) {
		return Config{}, fmt.Errorf("%w: this pod has no service account mounted", ErrNoCluster)
	}
	if err != nil {
		return Config{}, fmt.Errorf("read the pod's service account: %w", err)
	}
	return Config{
		Server:    "https://" + net.JoinHostPort(host, port),
		CAFile:    filepath.Join(dir, "ca.crt"),
		TokenFile: filepath.Join(dir, "token"),
		Namespace: strings.TrimSpace(string(namespace)),
	}, nil
}
