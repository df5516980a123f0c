package item

import (
	"bytes"
	"testing"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state"
)

func FuzzFromConfigMap(f *testing.F) {
	f.Add("https://example.com/a-b", []byte{0xff}, "1", "2027-01-01T00:00:00Z")
	f.Add("k", []byte{}, "2", "2027-01-01T00:00:00Z")
	f.Add("", []byte{}, "1", "soon")
	f.Fuzz(func(t *testing.T, key string, value []byte, format, expiry string) {
		stored := toConfigMap("postern", "foo", capability.Item{Key: key, Value: value})
		stored.Annotations[state.FormatAnnotation], stored.Annotations[expiryAnnotation] = format, expiry
		switch item, err := fromConfigMap("postern", stored); {
		case err != nil && fault.KindOf(err) != fault.Conflict:
			t.Errorf("an error of another kind: %v", err)
		case err == nil && (item.Key != key || !bytes.Equal(item.Value, value)):
			t.Errorf("got %+v", item)
		}
	})
}
