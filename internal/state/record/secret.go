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

const (
	recordType     = corev1.SecretType("postern.dev/record")
	kindLabel      = "postern.dev/record"
	indexPrefix    = "index.postern.dev/"
	recordDataKey  = "record.json"
	recordMaxBytes = corev1.MaxSecretSize
	keyAnnotation  = "postern.dev/key"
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

// secretName is KIND.KEY, or KIND.hash.HASH if the key is no DNS label. A label has no dot, so the two cannot collide.
func (s *Store[T]) secretName(key string) string {
	if len(validation.IsDNS1123Label(key)) == 0 {
		return s.kind.Name + "." + key
	}
	return s.kind.Name + ".hash." + state.Hash(key)
}

func (s *Store[T]) encode(record Record[T]) (*corev1.Secret, error) {
	data, err := json.Marshal(record.Value)
	if err != nil {
		return nil, s.failed("encode", record.Key, err)
	}
	if len(data) > recordMaxBytes {
		return nil, s.failed("write", record.Key, fault.TooLarge.Errorf("it has %d bytes, and the limit is %d", len(data), recordMaxBytes))
	}
	labels := s.system.module.Labels()
	labels[kindLabel] = s.kind.Name
	if s.kind.Index != nil {
		for field, value := range s.kind.Index(record.Value) {
			labels[indexPrefix+field] = state.Hash(value)
		}
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:            s.secretName(record.Key),
			ResourceVersion: record.Version,
			Labels:          labels,
			Annotations:     secretAnnotations(record.Key, s.kind.Format),
		},
		Type: recordType,
		Data: map[string][]byte{recordDataKey: data},
	}, nil
}

func (s *Store[T]) decode(secret *corev1.Secret) (Record[T], error) {
	record := Record[T]{Key: secret.Annotations[keyAnnotation], Version: secret.ResourceVersion}
	err := checkSecret(secret, s.system.module, s.kind.Format)
	if err == nil {
		decodeErr := json.Unmarshal(secret.Data[recordDataKey], &record.Value) // never shown, as it could quote the value
		if decodeErr != nil || s.kind.Valid != nil && !s.kind.Valid(record.Value) {
			err = fault.Conflict.Errorf("Secret %s/%s is damaged: %s is not what its format says", secret.Namespace, secret.Name, recordDataKey)
		}
	}
	if err != nil {
		return Record[T]{}, &UnreadableError{Kind: s.kind.Name, Key: record.Key, Cause: err}
	}
	return record, nil
}

func secretAnnotations(key string, format int) map[string]string {
	return map[string]string{keyAnnotation: key, state.FormatAnnotation: strconv.Itoa(format)}
}

// checkSecret refuses a Secret that is someone else's, or of a format after newest.
func checkSecret(secret *corev1.Secret, module naming.Module, newest int) error {
	if !module.Owns(secret) || !IsOwnSecret(secret) {
		return fault.Conflict.Errorf("Secret %s/%s was not made by Postern", secret.Namespace, secret.Name)
	}
	if err := state.CheckFormat(secret, newest); err != nil {
		return fault.Conflict.Errorf("Secret %s/%s %w", secret.Namespace, secret.Name, err)
	}
	return nil
}

// systemSecrets reaches the Secrets of a module's system namespace.
type systemSecrets struct {
	client *kubeclient.Client
	module naming.Module
}

func (s systemSecrets) collection() kubeclient.Collection[*corev1.Secret] {
	return kubeclient.For[*corev1.Secret](s.client, kubeclient.Secrets).In(s.module.SystemNamespace())
}

func (s systemSecrets) create(ctx context.Context, secret *corev1.Secret) (*corev1.Secret, error) {
	secret.Namespace = s.module.SystemNamespace()
	return state.CreateIn(ctx, s.client, s.module, s.collection(), secret)
}
