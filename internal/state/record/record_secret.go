package record

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
)

const recordType corev1.SecretType = "postern.dev/record"

const (
	recordKindLabel   = "postern.dev/record"
	recordIndexPrefix = "index.postern.dev/"
	recordDataKey     = "record.json"
	recordMaxBytes    = corev1.MaxSecretSize

	secretKeyAnnotation    = "postern.dev/key"
	secretFormatAnnotation = "postern.dev/format"
)

// IsOwnSecret reports whether a Secret is one of Postern's own records or chunks.
func IsOwnSecret(secret *corev1.Secret) bool {
	return secret.Type == recordType || secret.Type == chunkType
}

// An UnreadableError is a record that this Postern must leave alone, with
// everything that belongs to it: a newer one wrote it, or it is damaged.
type UnreadableError struct {
	Kind, Key string
	Cause     error
}

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("the record of %s %s cannot be used: %v", e.Kind, e.Key, e.Cause)
}

func (e *UnreadableError) Unwrap() error { return e.Cause }

// secretName is readable where the key allows. The dots keep the two forms apart.
func (r *Store[T]) secretName(key string) string {
	if len(validation.IsDNS1123Label(key)) == 0 {
		return r.kind.Name + "." + key
	}
	return r.kind.Name + ".hash." + state.Hash(key)
}

func (r *Store[T]) encode(record Record[T]) (*corev1.Secret, error) {
	data, err := json.Marshal(record.Value)
	if err != nil {
		return nil, r.failed("encode", record.Key, err)
	}
	if len(data) > recordMaxBytes {
		return nil, r.failed("write", record.Key, fault.TooLarge.Errorf("it has %d bytes, and the limit is %d", len(data), recordMaxBytes))
	}
	labels := r.shelf.module.Labels()
	labels[recordKindLabel] = r.kind.Name
	if r.kind.Index != nil {
		for field, value := range r.kind.Index(record.Value) {
			labels[recordIndexPrefix+field] = state.Hash(value)
		}
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:            r.secretName(record.Key),
			ResourceVersion: record.Version,
			Labels:          labels,
			Annotations:     secretAnnotations(record.Key, r.kind.Format),
		},
		Type: recordType,
		Data: map[string][]byte{recordDataKey: data},
	}, nil
}

func (r *Store[T]) decode(secret *corev1.Secret) (Record[T], error) {
	record := Record[T]{Key: secret.Annotations[secretKeyAnnotation], Version: secret.ResourceVersion}
	err := secretCheck(secret, r.shelf.module, r.kind.Format)
	// The decoder's own message could quote the value.
	if err == nil && (json.Unmarshal(secret.Data[recordDataKey], &record.Value) != nil || r.kind.Valid != nil && !r.kind.Valid(record.Value)) {
		err = fault.Conflict.Errorf("Secret %s/%s is damaged: %s is not what its format says", secret.Namespace, secret.Name, recordDataKey)
	}
	if err != nil {
		return Record[T]{}, &UnreadableError{Kind: r.kind.Name, Key: record.Key, Cause: err}
	}
	return record, nil
}

func secretAnnotations(key string, format int) map[string]string {
	return map[string]string{secretKeyAnnotation: key, secretFormatAnnotation: strconv.Itoa(format)}
}

// secretCheck refuses a Secret that is someone else's, or of a format after newest.
func secretCheck(secret *corev1.Secret, name naming.Module, newest int) error {
	format, err := strconv.Atoi(secret.Annotations[secretFormatAnnotation])
	switch {
	case !name.Owns(secret) || !IsOwnSecret(secret):
		return fault.Conflict.Errorf("Secret %s/%s was not made by Postern", secret.Namespace, secret.Name)
	case err != nil || format < 1:
		return fault.Conflict.Errorf("Secret %s/%s is damaged: it names no format", secret.Namespace, secret.Name)
	case format > newest:
		return fault.Conflict.Errorf("Secret %s/%s has format %d, and this Postern reads up to format %d: upgrade it", secret.Namespace, secret.Name, format, newest)
	}
	return nil
}

// A secretShelf is the Secrets of a module's system namespace.
type secretShelf struct {
	client *kubeclient.Client
	module naming.Module
}

func (s secretShelf) secrets() kubeclient.Collection[*corev1.Secret] {
	return kubeclient.For[*corev1.Secret](s.client, kubeclient.Secrets).In(s.module.SystemNamespace())
}

func (s secretShelf) create(ctx context.Context, secret *corev1.Secret) (*corev1.Secret, error) {
	secret.Namespace = s.module.SystemNamespace()
	return state.CreateIn(ctx, s.client, s.module, s.secrets(), secret)
}
