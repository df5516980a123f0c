package stack

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"testing"
)

// The fixture sets every member of format 1. It must never change: every later Postern has to read it.
func TestARecordOfFormat1LosesNothing(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1-record.json")
	var (
		read storedObject
		want bytes.Buffer
	)
	if err := errors.Join(err, json.Unmarshal(stored, &read), json.Compact(&want, stored)); err != nil {
		t.Fatal(err)
	}
	if got, err := json.Marshal(read); err != nil || !bytes.Equal(got, want.Bytes()) {
		t.Errorf("it is written back as %s, %v", got, err)
	}
}
