package infra

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	"postern.dev/postern/policies/bundle"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
)

// A payload is the configuration as an installed process reads it, with the local files that it names.
type payload struct {
	// common is for every component. What only the provisioner reads may hold Secrets, and is kept apart.
	common, provisioning Files
	credentials          []Credential
	// folders are the local ones that were copied.
	folders []string
}

func (d *Spec) pack(shared sharedObjects) error {
	installed, err := d.installedConfig()
	if err != nil {
		return err
	}
	d.payload = &payload{common: Files{}, provisioning: Files{}}
	if err := d.packShared(installed, shared); err != nil {
		return err
	}
	err = walk(reflect.ValueOf(installed).Elem(), place{}, func(at place, value reflect.Value) error {
		if ref, isRef := value.Addr().Interface().(*secret.Ref); isRef {
			d.relocateSecret(at, ref)
			return nil
		}
		return d.relocateFile(at, value)
	})
	if err != nil {
		return fault.Invalid.Wrap(err)
	}
	if d.payload.common[config.DefaultFile], err = encodeConfig(installed); err != nil {
		return err
	}
	d.noteCredentials()
	return nil
}

// installedConfig copies the configuration without what concerns only this machine, or what the templates set.
func (d *Spec) installedConfig() (*config.Config, error) {
	installed, defaults := &config.Config{}, config.Default()
	if err := convert(d.module.Config, installed); err != nil {
		return nil, err
	}
	installed.Install, installed.Client = defaults.Install, defaults.Client
	installed.Kubeconfig, installed.Context, installed.EKS = "", "", config.EKS{}
	installed.Listen, installed.Functions, installed.WebhookSecret = defaults.Listen, nil, secret.Ref{}
	installed.Upkeep.Rules, installed.Upkeep.Certificate = defaults.Upkeep.Rules, false
	if installed.TLS.ClientCA != "" {
		d.note("The tls settings are left out, since an install makes its own. To accept client certificates, mount their authority in admission's pods and set POSTERN_TLS_CLIENT_CA there.")
	}
	installed.TLS = defaults.TLS
	if file := installed.DecisionLog.File; file != "" && file != "-" && !d.isMounted(file) {
		installed.DecisionLog.File = "-"
		d.note("The decision log goes to standard output, since no volume holds %s.", file)
	}
	if withRedis := d.module.Config.Installation.Redis.Enabled; withRedis && d.derived.Lambda == nil {
		installed.Redis, installed.RedisPassword = "", secret.Ref{}
	} else if withRedis {
		d.note("On Lambda no Redis is installed. For a cache, set the stack's parameter CacheNodeType.")
	}
	if c, found := d.derived.Components[provisioner]; found {
		installed.NamespaceRole, installed.NamespaceRoleSubject = d.environmentRole(), subjectName(c.Subject)
	}
	return installed, nil
}

// packShared stores each blueprint's shared objects as one file, which needs neither Helm nor a kustomization's bases.
func (d *Spec) packShared(installed *config.Config, shared sharedObjects) (err error) {
	for name, objects := range shared.byBlueprint {
		file := path.Join("shared", plainName(name), "objects.yaml")
		if d.payload.provisioning[file], err = encodeObjects(objects); err != nil {
			return err
		}
		if recipe, named := installed.Blueprints[name]; named {
			recipe.Shared = []string{file}
			installed.Blueprints[name] = recipe
		} else {
			installed.DefaultBlueprint.Shared = []string{file}
		}
	}
	installed.Shared = nil // it is now part of each blueprint's
	return nil
}

// relocateFile copies a file or folder into the payload, and points the setting at the copy.
func (d *Spec) relocateFile(at place, setting reflect.Value) error {
	local := setting.String()
	if isRemote(local) || strings.HasPrefix(local, "builtin:") || d.payload.provisioning[local] != nil || d.isMounted(local) {
		return nil
	}
	if strings.HasSuffix(at.key, ".kubeconfig") {
		if d.derived.Lambda != nil {
			return fmt.Errorf("%s: a function's code is no place for a credential; use the keys server, caFile and token", at.key)
		}
		setting.SetString(d.addCredential(at, Credential{Key: at.key, Local: secret.Ref{File: local}}).File)
		return nil
	}
	files := d.payload.common
	if at.onlyProvisions() {
		files = d.payload.provisioning
	}
	home := path.Join("files", plainName(at.key))
	info, err := os.Stat(local)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: there is no %s", at.key, local)
	case err != nil:
	case info.IsDir():
		err = d.copyFolder(local, files, home)
	default:
		home = path.Join(home, filepath.Base(local))
		files[home], err = os.ReadFile(local)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", at.key, err)
	}
	setting.SetString(home)
	return nil
}

// copyFolder takes only what the policy loader would read, which leaves out .env and .git.
func (d *Spec) copyFolder(local string, into Files, home string) error {
	found, err := bundle.ReadFolder(os.DirFS(local))
	for name, content := range found {
		into[path.Join(home, name)] = content
	}
	d.payload.folders = append(d.payload.folders, local)
	return err
}

// isMounted reports whether a path lies in a volume that the user gives to the pods.
func (d *Spec) isMounted(name string) bool {
	for _, pods := range d.userPods() {
		for _, mount := range pods.VolumeMounts {
			if isWithin(name, mount.MountPath) {
				return true
			}
		}
	}
	return false
}

func (d *Spec) userPods() []config.Pods {
	install := d.module.Config.Installation
	return onlyIf(d.derived.Lambda == nil, install.Admission.Pods, install.Provisioner.Pods, install.Watcher.Pods)
}

func (d *Spec) note(format string, arguments ...any) {
	d.derived.Notes = append(d.derived.Notes, fmt.Sprintf(format, arguments...))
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
		return nil, fault.Invalid.Errorf("a URL in the configuration holds a password or a token, which the manifests would show; give it as a secret reference")
	}
	maps.DeleteFunc(keys, func(key string, value json.RawMessage) bool { return bytes.Equal(value, defaults[key]) })
	keys["version"], keys["name"] = json.RawMessage(strconv.Itoa(config.FormatVersion)), json.RawMessage(strconv.Quote(string(c.Name)))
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
