package item

import (
	"crypto/rand"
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
	itemFormat = 1

	itemOwnerLabel = "postern.dev/store"
	// itemExpiryLabel is in whole seconds, so that a selector finds what has expired.
	itemExpiryLabel      = "postern.dev/expires"
	itemExpiryAnnotation = "postern.dev/expires-at"
	itemFormatAnnotation = "postern.dev/format"
	// itemWriteAnnotation is new with each write. It tells a writer that lost the
	// reply whether its write is there, and gives an unchanged value a new version.
	itemWriteAnnotation = "postern.dev/write"

	itemKeyField   = "key"
	itemValueField = "value"
)

// itemName cannot be the same for two owners, since the hash has a fixed length.
func itemName(owner, key string) string { return owner + "." + state.Hash(key) }

func encodeItem(name naming.Module, owner string, item capability.Item) *corev1.ConfigMap {
	stored := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       name.StoreNamespace(),
			Name:            itemName(owner, item.Key),
			ResourceVersion: item.Version,
			Labels:          name.Labels(),
			Annotations:     map[string]string{itemFormatAnnotation: strconv.Itoa(itemFormat), itemWriteAnnotation: rand.Text()},
		},
		Data:       map[string]string{itemKeyField: item.Key},
		BinaryData: map[string][]byte{itemValueField: item.Value},
	}
	stored.Labels[itemOwnerLabel] = owner
	if !item.ExpiresAt.IsZero() {
		stored.Labels[itemExpiryLabel] = strconv.FormatInt(item.ExpiresAt.Unix(), 10)
		stored.Annotations[itemExpiryAnnotation] = item.ExpiresAt.Format(time.RFC3339Nano)
	}
	return stored
}

// decodeItem refuses a ConfigMap that is someone else's, damaged, or of a newer format.
func decodeItem(name naming.Module, stored *corev1.ConfigMap) (capability.Item, error) {
	refuse := func(reason string, args ...any) (capability.Item, error) {
		return capability.Item{}, fault.Conflict.Errorf("ConfigMap %s/%s "+reason, append([]any{stored.Namespace, stored.Name}, args...)...)
	}
	item := capability.Item{
		Key:     stored.Data[itemKeyField],
		Value:   append([]byte{}, stored.BinaryData[itemValueField]...),
		Version: stored.ResourceVersion,
	}
	format, err := strconv.Atoi(stored.Annotations[itemFormatAnnotation])
	switch {
	case !name.Owns(stored):
		return refuse("was not made by Postern")
	case err != nil || format < 1:
		return refuse("is damaged: it names no format")
	case format > itemFormat:
		return refuse("has format %d, and this Postern reads up to format %d: upgrade it", format, itemFormat)
	case stored.Name != itemName(stored.Labels[itemOwnerLabel], item.Key):
		return refuse("is damaged: its name does not go with its key")
	}
	if expiry, expires := stored.Annotations[itemExpiryAnnotation]; expires {
		if item.ExpiresAt, err = time.Parse(time.RFC3339Nano, expiry); err != nil {
			return refuse("is damaged: %s is not a time", itemExpiryAnnotation)
		}
	}
	return item, nil
}
