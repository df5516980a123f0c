package infra

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/config/secret"
)

// A Credential is a secret of the user's that the configuration refers to. No generated file holds its value.
type Credential struct {
	// Key names it in [CredentialsSecret], or in Secrets Manager after the module's name and a slash.
	Key string
	// Local is where this machine has it, and Installed where the installed process reads it.
	Local, Installed secret.Ref

	onlyProvisions bool
}

// Credentials lists those that belong in [CredentialsSecret].
func (d *Spec) Credentials() []Credential {
	return slices.DeleteFunc(slices.Clone(d.payload.credentials), func(c Credential) bool { return c.Installed.File == "" })
}

// relocateSecret points a reference at the place where an install keeps credentials, unless the user has provided for it.
func (d *Spec) relocateSecret(at place, ref *secret.Ref) {
	if !d.isMounted(ref.File) && !d.isInEnv(ref.Env) {
		*ref = d.addCredential(at, Credential{Key: cmp.Or(ref.Env, at.key), Local: *ref})
	}
}

func (d *Spec) addCredential(at place, c Credential) (installed secret.Ref) {
	c.Key, c.onlyProvisions = plainName(c.Key), at.onlyProvisions()
	switch {
	case c.Local.SecretsManager != "":
		c.Installed = c.Local
	case d.derived.Lambda != nil:
		c.Installed.SecretsManager = string(d.derived.Name) + "/" + c.Key
	default:
		c.Installed.File = path.Join("credentials", c.Key)
	}
	if i := slices.IndexFunc(d.payload.credentials, func(other Credential) bool { return other.Installed == c.Installed }); i >= 0 {
		d.payload.credentials[i].onlyProvisions = d.payload.credentials[i].onlyProvisions && c.onlyProvisions
	} else {
		d.payload.credentials = append(d.payload.credentials, c)
	}
	return c.Installed
}

func (d *Spec) isInEnv(variable string) bool {
	for _, pods := range d.userPods() {
		if slices.ContainsFunc(pods.Env, func(env corev1.EnvVar) bool { return env.Name == variable }) {
			return true
		}
	}
	return false
}

// credentialsOf keeps the forges' tokens from every component but the provisioner.
func (p *payload) credentialsOf(r role) []Credential {
	return slices.DeleteFunc(slices.Clone(p.credentials), func(c Credential) bool { return c.onlyProvisions && r != provisioner })
}

func (d *Spec) noteCredentials() {
	var keys, ids []string
	for _, c := range d.payload.credentials {
		if c.Installed.File != "" {
			keys = append(keys, c.Key)
		} else if c.Installed != c.Local {
			ids = append(ids, c.Installed.SecretsManager)
		}
	}
	if len(keys) > 0 {
		d.note("The pods read these keys of the Secret %s/%s: %s.", d.derived.Namespace, CredentialsSecret(d.derived.Name), strings.Join(keys, ", "))
	}
	if len(ids) > 0 {
		d.note("The functions read these secrets, which you create in Secrets Manager: %s.", strings.Join(ids, ", "))
	}
}

var notPlain = regexp.MustCompile(`[^\w.-]`)

// plainName makes text fit a key of a ConfigMap or a Secret.
func plainName(text string) string { return notPlain.ReplaceAllString(text, "_") }
