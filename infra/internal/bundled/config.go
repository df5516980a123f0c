// Package bundled makes the copy of the configuration that an install runs with. Each local file that a setting names is
// bundled with it, and each secret becomes a reference to where the install keeps credentials. Start at [New].
package bundled

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/policies/bundle"
)

// Options say what the install adds to the user's configuration.
type Options struct {
	OnLambda bool
	// NamespaceRole and NamespaceRoleSubject replace the settings of those names, if the install has a provisioner.
	NamespaceRole, NamespaceRoleSubject string
	// Shared holds each blueprint's shared objects as one YAML file, which needs neither Helm nor a kustomization's bases.
	Shared map[string][]byte
}

// A Config is the configuration as an installed process reads it, with the files that it names.
type Config struct {
	// Common holds the files of every component, by path. Those that only the provisioner reads may hold Secrets, and are kept apart.
	Common, Provisioner map[string][]byte
	// Notes tell the user what was left out, and what they must provide.
	Notes []string

	module      naming.Module
	onLambda    bool
	credentials []Credential
	// copiedFolders are the local folders whose files were bundled.
	copiedFolders []string
	// userEnv and userMounts are what the user gives to the pods. A setting that refers to them is left as it is.
	userEnv    []corev1.EnvVar
	userMounts []corev1.VolumeMount
}

// New bundles a configuration, which it does not change.
func New(local *config.Config, options Options) (*Config, error) {
	c := &Config{Common: map[string][]byte{}, Provisioner: map[string][]byte{}, module: local.Name, onLambda: options.OnLambda}
	if install := local.Installation; !options.OnLambda {
		c.userEnv = slices.Concat(install.Admission.Env, install.Provisioner.Env, install.Watcher.Env, install.Auditor.Env)
		c.userMounts = slices.Concat(
			install.Admission.VolumeMounts, install.Provisioner.VolumeMounts, install.Watcher.VolumeMounts, install.Auditor.VolumeMounts)
	}

	if err := c.checkPlugins(local); err != nil {
		return nil, err
	}

	installed := &config.Config{}
	if err := convert(local, installed); err != nil {
		return nil, err
	}
	c.dropLocalSettings(installed)
	if options.NamespaceRole != "" {
		installed.NamespaceRole, installed.NamespaceRoleSubject = options.NamespaceRole, options.NamespaceRoleSubject
	}
	c.addShared(installed, options.Shared)
	if err := walk(reflect.ValueOf(installed).Elem(), setting{}, c.relocate); err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	c.noteCredentials()

	var err error
	c.Common[config.DefaultFile], err = encodeConfig(installed)
	return c, err
}

// dropLocalSettings resets what concerns only this machine, and what the chart's templates set.
func (c *Config) dropLocalSettings(installed *config.Config) {
	if installed.TLS.ClientCA != "" {
		c.note("The tls settings are left out, since an install makes its own. " +
			"To accept client certificates, mount their authority in admission's pods and set POSTERN_TLS_CLIENT_CA there.")
	}
	if file := installed.DecisionLog.File; file != "" && file != "-" && !c.isMounted(file) {
		installed.DecisionLog.File = "-"
		c.note("The decision log goes to standard output, since no volume holds %s.", file)
	}
	switch withRedis := installed.Installation.Redis.Enabled; {
	case withRedis && c.onLambda:
		c.note("On Lambda no Redis is installed. For a cache, set the stack's parameter CacheNodeType.")
	case withRedis:
		installed.Redis, installed.RedisCA, installed.RedisPassword = "", "", secret.Ref{}
	}

	defaults := config.Default()
	installed.Install, installed.Client = defaults.Install, defaults.Client
	installed.Kubeconfig, installed.Context, installed.EKS = "", "", config.EKS{}
	installed.Listen, installed.TLS = defaults.Listen, defaults.TLS
	installed.Functions, installed.WebhookSecret = nil, secret.Ref{}
	installed.AdvertiseAddress, installed.MonitorToken = "", secret.Ref{}
	installed.Upkeep.Rules, installed.Upkeep.Certificate = defaults.Upkeep.Rules, false
}

func (c *Config) addShared(installed *config.Config, shared map[string][]byte) {
	for name, objects := range shared {
		file := path.Join("shared", toKey(name), "objects.yaml")
		c.Provisioner[file] = objects
		if blueprint, named := installed.Blueprints[name]; named {
			blueprint.Shared = []string{file}
			installed.Blueprints[name] = blueprint
		} else {
			installed.DefaultBlueprint.Shared = []string{file}
		}
	}
	installed.Shared = nil // each blueprint's file now includes these
}

// relocate points a setting, which is a secret reference or a path, at where the installed process will find it.
func (c *Config) relocate(at setting, value reflect.Value) error {
	if ref, isRef := value.Addr().Interface().(*secret.Ref); isRef {
		if !c.isMounted(ref.File) && !c.isInEnv(ref.Env) {
			*ref = c.addCredential(at, cmp.Or(ref.Env, at.key), *ref)
		}
		return nil
	}

	installed, err := c.addPath(at, value.String())
	if err != nil {
		return fmt.Errorf("%s: %w", at.key, err)
	}
	value.SetString(installed)
	return nil
}

// addPath bundles a local file or folder, and gives the path of the copy.
func (c *Config) addPath(at setting, local string) (string, error) {
	if IsRemote(local) || strings.HasPrefix(local, "builtin:") || c.Provisioner[local] != nil || c.isMounted(local) {
		return local, nil
	}
	if strings.HasSuffix(at.key, ".kubeconfig") {
		if c.onLambda {
			return "", errors.New("a function's code is no place for a credential; use the keys server, caFile and token")
		}
		return c.addCredential(at, at.key, secret.Ref{File: local}).File, nil
	}

	info, err := os.Stat(local)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no %s", local)
	}
	if err != nil {
		return "", err
	}

	files := c.Common
	if at.isProvisionerOnly() {
		files = c.Provisioner
	}
	folder := path.Join("files", toKey(at.key))
	if !info.IsDir() {
		file := path.Join(folder, filepath.Base(local))
		files[file], err = os.ReadFile(local)
		// A private key verifies a bundle too, so nothing else would show the mistake.
		if at.key == "policy.key" && bytes.Contains(files[file], []byte("PRIVATE KEY-----")) {
			return "", fmt.Errorf("%s holds a private key, which the install would give away; name its public key", local)
		}
		return file, err
	}

	// Only what the policy loader would read is taken, which leaves out .env and .git.
	found, err := bundle.ReadLocal(local)
	for name, content := range found {
		if bundle.IsOutside(name) {
			return "", fmt.Errorf("a kustomization in %s reads %s, which is outside it; pack it with postern bundle build", local, name)
		}
		files[path.Join(folder, name)] = content
	}
	c.copiedFolders = append(c.copiedFolders, local)
	return folder, err
}

// CheckOutput refuses an output folder within one that is bundled, since the next run would bundle this run's secrets.
func (c *Config) CheckOutput(folder string) error {
	for _, copied := range c.copiedFolders {
		inner, innerErr := filepath.Abs(folder)
		outer, outerErr := filepath.Abs(copied)
		if err := errors.Join(innerErr, outerErr); err != nil {
			return err
		}
		if isWithin(inner, outer) {
			return fault.Invalid.Errorf("%s lies within %s, which the manifests hold a copy of; write them elsewhere", folder, copied)
		}
	}
	return nil
}

// IsRemote reports whether a source is a URL, which the installed process fetches for itself.
func IsRemote(source string) bool { return strings.Contains(source, "://") }

func (c *Config) isMounted(name string) bool {
	return slices.ContainsFunc(c.userMounts, func(mount corev1.VolumeMount) bool { return isWithin(name, mount.MountPath) })
}

func (c *Config) isInEnv(variable string) bool {
	return slices.ContainsFunc(c.userEnv, func(env corev1.EnvVar) bool { return env.Name == variable })
}

func (c *Config) note(format string, arguments ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, arguments...))
}

// encodeConfig writes the keys that differ from the defaults.
func encodeConfig(c *config.Config) ([]byte, error) {
	plain, plainErr := json.Marshal(c)
	masked, maskErr := c.MaskedJSON()
	var keys, defaults map[string]json.RawMessage
	if err := errors.Join(plainErr, maskErr, json.Unmarshal(plain, &keys), convert(config.Default(), &defaults)); err != nil {
		return nil, err
	}
	if !bytes.Equal(plain, masked) {
		return nil, fault.Invalid.Errorf(
			"a URL in the configuration holds a password or a token, which the manifests would show; give it as a secret reference")
	}
	maps.DeleteFunc(keys, func(key string, value json.RawMessage) bool { return bytes.Equal(value, defaults[key]) })
	keys["version"] = json.RawMessage(strconv.Itoa(config.FormatVersion))
	keys["name"] = json.RawMessage(strconv.Quote(string(c.Name)))
	return yaml.Marshal(keys)
}

// convert copies through JSON, and keeps the digits of numbers.
func convert(from, into any) error {
	encoded, err := json.Marshal(from)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	return decoder.Decode(into)
}

func isWithin(name, folder string) bool {
	relative, err := filepath.Rel(folder, name)
	return err == nil && filepath.IsLocal(relative)
}
