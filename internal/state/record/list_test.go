package record_test

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/state/record"
)

func TestAfterNeitherSkipsNorRepeatsARecord(t *testing.T) {
	records, secrets := newRecords[string](t)
	keys := []string{"a", "a-b", "a0", "ab"}
	for number := range 105 { // more than are read at once
		keys = append(keys, fmt.Sprint("shop-", number))
	}
	for _, key := range append([]string{"damaged"}, keys...) {
		putRecord(t, records, record.Record[string]{Key: key})
	}
	must.Get(secrets.Patch(t.Context(), "note.damaged", types.MergePatchType, []byte(`{"data": null}`)))(t)
	slices.Sort(keys)

	for after, want := range map[string][]string{"": keys, "a": keys[1:], "a-c": keys[2:], keys[102]: keys[103:], "z": nil} {
		var got []string
		for found, err := range records.After(t.Context(), after, nil) {
			must.Succeed(t, err)
			got = append(got, found.Key)
		}
		if !slices.Equal(got, want) {
			t.Errorf("after %q came %v, want %v", after, got, want)
		}
	}
}
