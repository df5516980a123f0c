package layout_test

import (
	"bytes"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

// A second recovery would be a second place that must remember to hide the panic's value.
func TestOnlyPackageFaultRecoversFromPanics(t *testing.T) {
	tree := os.DirFS("../..")
	var found []string
	err := fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || strings.HasPrefix(name, ".") || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(tree, name)
		if bytes.Contains(source, []byte(" recover()")) {
			found = append(found, name)
		}
		return err
	})
	if err != nil || !slices.Equal(found, []string{"internal/fault/panic.go"}) {
		t.Errorf("recover is called in %v (%v); defer fault.Recover instead", found, err)
	}
}
