package kubeclient

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

type kubeconfig struct {
	CurrentContext string            `json:"current-context"`
	Contexts       []kubeconfigEntry `json:"contexts"`
	Clusters       []kubeconfigEntry `json:"clusters"`
	Users          []kubeconfigEntry `json:"users"`

	path string
}

// A kubeconfigEntry is an item of any of the three lists; only one of its parts is filled.
type kubeconfigEntry struct {
	Name    string `json:"name"`
	Context struct {
		Cluster   string `json:"cluster"`
		User      string `json:"user"`
		Namespace string `json:"namespace"`
	} `json:"context"`
	Cluster kubeconfigCluster `json:"cluster"`
	User    kubeconfigUser    `json:"user"`

	dir string // relative paths count from the entry's own file
}

type kubeconfigCluster struct {
	Server     string `json:"server"`
	ServerName string `json:"tls-server-name,omitempty"`
	CAFile     string `json:"certificate-authority,omitempty"`
	CAData     []byte `json:"certificate-authority-data,omitempty"`
	SkipVerify bool   `json:"insecure-skip-tls-verify,omitempty"`
	ProxyURL   string `json:"proxy-url,omitempty"`
}

type kubeconfigUser struct {
	Token     string              `json:"token"`
	TokenFile string              `json:"tokenFile"`
	CertFile  string              `json:"client-certificate"`
	CertData  []byte              `json:"client-certificate-data"`
	KeyFile   string              `json:"client-key"`
	KeyData   []byte              `json:"client-key-data"`
	As        string              `json:"as"`
	AsGroups  []string            `json:"as-groups"`
	Username  string              `json:"username"`
	AsUID     string              `json:"as-uid"`
	AsExtra   map[string][]string `json:"as-user-extra"`
	Exec      *struct {
		Exec
		Args []string                       `json:"args"`
		Env  []struct{ Name, Value string } `json:"env"`
	} `json:"exec"`
	AuthProvider *struct {
		Name string `json:"name"`
	} `json:"auth-provider"`
}

// FromKubeconfig reads one context of the given files; an empty contextName
// means the current one. Where several files define a name, the first wins.
func FromKubeconfig(contextName string, paths ...string) (Config, error) {
	var files []kubeconfig
	for _, path := range paths {
		file, err := readKubeconfig(path)
		if err != nil {
			return Config{}, fmt.Errorf("kubeconfig %s: %w", path, err)
		}
		files = append(files, file)
		contextName = cmp.Or(contextName, file.CurrentContext)
	}
	config, err := configFor(contextName, files)
	if err != nil {
		return Config{}, fmt.Errorf("kubeconfig %s: %w", strings.Join(paths, ", "), err)
	}
	return config, nil
}

func readKubeconfig(path string) (kubeconfig, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return kubeconfig{}, errors.Unwrap(err) // the caller names the path
	}
	var file kubeconfig
	if err := yaml.Unmarshal(text, &file); err != nil {
		return kubeconfig{}, explainKubeconfig(err)
	}
	file.path, err = filepath.Abs(path)
	return file, err
}

// explainKubeconfig words a decoding error in the file's terms rather than Go's.
func explainKubeconfig(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return errors.New("it is not a kubeconfig, which is a map with clusters, users and contexts")
		}
		return fmt.Errorf("%s has a value of the wrong type", mismatch.Field)
	}
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return errors.New("the value of a key that ends in -data is not base64")
	}
	return cmp.Or(errors.Unwrap(err), err) // the wrapper speaks of JSON
}

func configFor(contextName string, files []kubeconfig) (Config, error) {
	if contextName == "" {
		return Config{}, fmt.Errorf("%w: there is no current context", ErrNoCluster)
	}
	chosen, err := findEntry(files, "context", contextName, func(k kubeconfig) []kubeconfigEntry { return k.Contexts })
	if err != nil {
		return Config{}, err
	}
	cluster, err := findEntry(files, "cluster", chosen.Context.Cluster, func(k kubeconfig) []kubeconfigEntry { return k.Clusters })
	if err != nil {
		return Config{}, err
	}
	config := Config{
		Server:             cluster.Cluster.Server,
		ServerName:         cluster.Cluster.ServerName,
		CAFile:             cluster.resolve(cluster.Cluster.CAFile),
		CAData:             cluster.Cluster.CAData,
		InsecureSkipVerify: cluster.Cluster.SkipVerify,
		ProxyURL:           cluster.Cluster.ProxyURL,
		Namespace:          chosen.Context.Namespace,
	}
	if chosen.Context.User == "" {
		return config, nil
	}
	user, err := findEntry(files, "user", chosen.Context.User, func(k kubeconfig) []kubeconfigEntry { return k.Users })
	if err != nil {
		return Config{}, err
	}
	return config, user.identify(&config)
}

func findEntry(files []kubeconfig, what, name string, list func(kubeconfig) []kubeconfigEntry) (kubeconfigEntry, error) {
	for _, file := range files {
		for _, entry := range list(file) {
			if entry.Name == name {
				entry.dir = filepath.Dir(file.path)
				return entry, nil
			}
		}
	}
	return kubeconfigEntry{}, fmt.Errorf("there is no %s named %q", what, name)
}

func (e kubeconfigEntry) identify(config *Config) error {
	user := e.User
	switch {
	case user.AuthProvider != nil:
		return fmt.Errorf("user %q: auth-provider %q is not supported; use its exec plugin", e.Name, user.AuthProvider.Name)
	case user.AsUID != "" || len(user.AsExtra) > 0: // dropping them could widen what the calls may do
		return fmt.Errorf("user %q: as-uid and as-user-extra are not supported", e.Name)
	case user.Username != "" && user.Exec == nil && user.TokenFile == "" && user.Token == "" && user.CertFile == "" && user.CertData == nil:
		return fmt.Errorf("user %q: a username and password are not supported; use a token, a certificate or an exec plugin", e.Name)
	}
	config.Token, config.TokenFile = user.Token, e.resolve(user.TokenFile)
	config.CertFile, config.CertData = e.resolve(user.CertFile), user.CertData
	config.KeyFile, config.KeyData = e.resolve(user.KeyFile), user.KeyData
	config.ImpersonateUser, config.ImpersonateGroups = user.As, user.AsGroups
	if user.Exec == nil {
		return nil
	}
	plugin := user.Exec.Exec
	plugin.Args = user.Exec.Args
	if strings.ContainsRune(plugin.Command, filepath.Separator) { // a bare name is looked up on PATH
		plugin.Command = e.resolve(plugin.Command)
	}
	for _, variable := range user.Exec.Env {
		plugin.Env = append(plugin.Env, variable.Name+"="+variable.Value)
	}
	config.Exec = &plugin
	return nil
}

func (e kubeconfigEntry) resolve(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(e.dir, path)
}
