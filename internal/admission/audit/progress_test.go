package audit

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/fault/must"
)

func TestProgressInFormat1OpensWhole(t *testing.T) {
	stored := must.Get(os.ReadFile("testdata/format1-progress.json"))(t)
	var opened progress
	must.Succeed(t, json.Unmarshal(stored, &opened))

	var want, got any
	must.Succeed(t, json.Unmarshal(stored, &want))
	must.Succeed(t, json.Unmarshal(must.Get(json.Marshal(opened))(t), &got))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("stored again, it differs:\n%s", diff)
	}
}
