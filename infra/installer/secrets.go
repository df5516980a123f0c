package installer

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/infra"
	"postern.dev/postern/infra/internal/bundled"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
)

// mayRotate is false after a rotation that stopped short of the webhooks, since
// a further one would revoke the secret that the apiserver still sends.
func (in Installer) mayRotate(ctx context.Context, report *Report) (bool, error) {
	// The first release kept the webhook secret with the tokens. If it is there, it is the one in use.
	ref := apply.Ref{Type: secretType, Namespace: in.Module.SystemNamespace(), Name: string(in.Module) + "-secrets"}
	installed, err := in.applier().Get(ctx, ref)
	if err == nil && dataOf(installed)["webhookSecret"] == nil {
		ref.Namespace, ref.Name = in.Module.StoreNamespace(), infra.WebhookSecret(in.Module)
		installed, err = in.applier().Get(ctx, ref)
	}
	newest, found := newestLine(dataOf(installed)["webhookSecret"])
	if err != nil || !found {
		return true, err
	}

	sent, err := webhook.Registration{Client: in.Client, Module: in.Module}.SentSecrets(ctx)
	unfinished := slices.ContainsFunc(sent, func(secret string) bool { return secret != newest })
	if unfinished {
		report.Notes = append(report.Notes, "The last rotation had not finished, so this run goes on with it and makes no newer secrets.")
	}
	return !unfinished, err
}

// rotate gives each secret that callers present two lines: a new value, and the previous one. The gateway accepts both.
func rotate(installed *unstructured.Unstructured) {
	data := dataOf(installed)
	for _, key := range []string{"webhookSecret", "apiToken", "monitorToken"} {
		if newest, found := newestLine(data[key]); found {
			data[key] = base64.StdEncoding.EncodeToString([]byte(strings.ToLower(rand.Text()+rand.Text()) + "\n" + newest))
		}
	}
}

func newestLine(value any) (line string, found bool) {
	encoded, found := value.(string)
	lines, err := base64.StdEncoding.DecodeString(encoded)
	line, _, _ = strings.Cut(string(lines), "\n")
	return line, found && err == nil
}

// credentials gives the Secret of the user's credentials. A value that this machine has replaces the installed one.
// It gives nil if the user made that Secret, and so maintains it.
func (in Installer) credentials(
	ctx context.Context, wanted []bundled.Credential, local *secret.Resolver, report *Report,
) (*unstructured.Unstructured, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	ref := apply.Ref{Type: secretType, Namespace: in.Module.SystemNamespace(), Name: bundled.CredentialsSecret(in.Module)}
	live, err := in.applier().Get(ctx, ref)
	if err != nil || live != nil && !in.Module.Owns(live) {
		return nil, err
	}
	data := map[string]any{}
	for _, credential := range wanted {
		value, err := local.Value(ctx, credential.Local)
		installed := dataOf(live)[credential.Key]
		switch {
		case err == nil:
			data[credential.Key] = base64.StdEncoding.EncodeToString([]byte(value))
			report.Notes = append(report.Notes, fmt.Sprintf("%s was copied from %s.", credential.Key, credential.Local))
		case installed != nil:
			data[credential.Key] = installed
		default:
			return nil, fault.Invalid.Errorf("%w; provide it here, or make the Secret %s/%s yourself, with the key %s",
				err, ref.Namespace, ref.Name, credential.Key)
		}
	}
	object := objectAt(ref)
	object.SetLabels(infra.Labels(in.Module))
	object.Object["data"] = data
	return object, nil
}

func dataOf(object *unstructured.Unstructured) map[string]any {
	if object == nil {
		return nil
	}
	data, _ := object.Object["data"].(map[string]any)
	return data
}

var secretInPath = regexp.MustCompile(`(/v1/(?:mutate|validate)/)[^\s"?\\]+`)

// withoutSecret hides the webhook secret, which the apiserver quotes when a call fails.
func withoutSecret(err error) error {
	if err == nil || !secretInPath.MatchString(err.Error()) {
		return err
	}
	return fault.KindOf(err).Wrap(errors.New(secretInPath.ReplaceAllString(err.Error(), "${1}***")))
}
