package object

import (
	"fmt"
	"testing"
)

// wideSecret quotes each of its values in an annotation.
func wideSecret(keys int) map[string]any {
	values, annotations := map[string]any{}, map[string]any{}
	for i := range keys {
		key := fmt.Sprint("key-", i)
		values[key] = fmt.Sprint("password-", i)
		annotations[key] = fmt.Sprint("it is password-", i, ".")
	}
	return map[string]any{"stringData": values, "metadata": map[string]any{"annotations": annotations}}
}

// A pass for each value would take the square of the time, and would find "mask" in what an earlier pass wrote.
func TestAnAnnotationIsReadOnceHoweverManyValuesASecretHas(t *testing.T) {
	t.Parallel()
	secret := wideSecret(12_000)
	Map(secret, "stringData")["short"] = "mask"

	annotations := Map(MaskSecret(secret), "metadata", "annotations")
	if len(annotations) != 12_000 {
		t.Fatalf("%d annotations are left", len(annotations))
	}
	for key, text := range annotations {
		if text != "it is [masked]." {
			t.Fatalf("%s is %q", key, text)
		}
	}
}

func BenchmarkMaskSecret(b *testing.B) {
	for _, keys := range []int{1_200, 12_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			secret := wideSecret(keys)
			for b.Loop() {
				MaskSecret(secret)
			}
		})
	}
}
