package bundled

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/naming"
)

// A Credential is a secret of the user's that the configuration refers to. No generated file holds its value.
type Credential struct {
	// Key names it in [CredentialsSecret], or in Secrets Manager after the module's name and a slash.
	Key string
	// Local is where this machine has it, and Installed where the installed process reads it.
	Local, Installed secret.Ref

	provisionerOnly bool
}

// CredentialsSecret names the Secret that holds what the configuration refers to by env or file.
func CredentialsSecret(name naming.Module) string { return string(name) + "-credentials" }

// Credentials lists those that a component reads. Only the provisioner reads all, such as the forges' tokens.
func (c *Config) Credentials(isProvisioner bool) []Credential {
	return slices.DeleteFunc(slices.Clone(c.credentials), func(each Credential) bool { return each.provisionerOnly && !isProvisioner })
}

// SecretCredentials lists those of a component's credentials that belong in [CredentialsSecret].
func (c *Config) SecretCredentials(isProvisioner bool) []Credential {
	return slices.DeleteFunc(c.Credentials(isProvisioner), func(each Credential) bool { return each.Installed.File == "" })
}

func (c *Config) addCredential(at setting, name string, local secret.Ref) (installed secret.Ref) {
	key := toKey(name)
	switch {
	case local.SecretsManager != "":
		installed = local
	case c.onLambda:
		installed.SecretsManager = string(c.module) + "/" + key
	default:
		installed.File = path.Join("credentials", key)
	}

	provisionerOnly := at.isProvisionerCredential()
	i := slices.IndexFunc(c.credentials, func(other Credential) bool { return other.Installed == installed })
	if i < 0 {
		c.credentials = append(c.credentials, Credential{Key: key, Local: local, Installed: installed, provisionerOnly: provisionerOnly})
	} else if !provisionerOnly {
		c.credentials[i].provisionerOnly = false
	}
	return installed
}

func (c *Config) noteCredentials() {
	var keys, ids []string
	for _, each := range c.credentials {
		if each.Installed.File != "" {
			keys = append(keys, each.Key)
		} else if each.Installed != each.Local {
			ids = append(ids, each.Installed.SecretsManager)
		}
	}
	if len(keys) > 0 {
		c.note("The pods read these keys of the Secret %s/%s: %s.",
			c.module.SystemNamespace(), CredentialsSecret(c.module), strings.Join(keys, ", "))
	}
	if len(ids) > 0 {
		c.note("The functions read these secrets, which you create in Secrets Manager: %s.", strings.Join(ids, ", "))
	}
}

var notInKey = regexp.MustCompile(`[^\w.-]`)

// toKey makes text fit a key of a ConfigMap or a Secret.
func toKey(text string) string { return notInKey.ReplaceAllString(text, "_") }
