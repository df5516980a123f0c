package item

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state"
)

const (
	format = 1

	ownerLabel = "postern.dev/store"
	// expiryLabel is in whole seconds, so that a selector finds what has expired.
	expiryLabel      = "postern.dev/expires"
	expiryAnnotation = "postern.dev/expires-at"
	// writeAnnotation is new with each write. It tells a writer that lost the
	// reply whether its write is there, and gives an unchanged value a new version.
	writeAnnotation = "postern.dev/write"

	keyField   = "key"
	valueField = "value"
)

// configMapName cannot be the same for two owners, since the hash has a fixed length.
func configMapName(owner, key string) string { return owner + "." + state.Hash(key) }

func toConfigMap(module naming.Module, owner string, item capability.Item) *corev1.ConfigMap {
	stored := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       module.StoreNamespace(),
			Name:            configMapName(owner, item.Key),
			ResourceVersion: item.Version,
			Labels:          module.Labels(),
			Annotations:     map[string]string{state.FormatAnnotation: strconv.Itoa(format), writeAnnotation: rand.Text()},
		},
		Data:       map[string]string{keyField: item.Key},
		BinaryData: map[string][]byte{valueField: item.Value},
	}
	stored.Labels[ownerLabel] = owner
	if !item.ExpiresAt.IsZero() {
		stored.Labels[expiryLabel] = strconv.FormatInt(item.ExpiresAt.Unix(), 10)
		stored.Annotations[expiryAnnotation] = item.ExpiresAt.Format(time.RFC3339Nano)
	}
	return stored
}

// fromConfigMap refuses a ConfigMap that is someone else's, damaged, or of a newer format.
func fromConfigMap(module naming.Module, stored *corev1.ConfigMap) (capability.Item, error) {
	item := capability.Item{
		Key:     stored.Data[keyField],
		Value:   append([]byte{}, stored.BinaryData[valueField]...),
		Version: stored.ResourceVersion,
	}
	expiry, expires := stored.Annotations[expiryAnnotation]

	err := state.CheckFormat(stored, format)
	switch {
	case !module.Owns(stored):
		err = errors.New("was not made by Postern")
	case err != nil:
	case stored.Name != configMapName(stored.Labels[ownerLabel], item.Key):
		err = errors.New("is damaged: its name does not go with its key")
	case expires && item.ExpiresAt.UnmarshalText([]byte(expiry)) != nil:
		err = fmt.Errorf("is damaged: %s is not a time", expiryAnnotation)
	}
	if err != nil {
		return capability.Item{}, fault.Conflict.Errorf("ConfigMap %s/%s %w", stored.Namespace, stored.Name, err)
	}
	return item, nil
}
