package bundle

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"postern.dev/postern/internal/fault/must"
)

func TestAMountedConfigMapIsReadOnce(t *testing.T) {
	dir := t.TempDir()
	must.Succeed(t, errors.Join(
		os.Mkdir(dir+"/..2027_01_01", 0o700), os.WriteFile(dir+"/..2027_01_01/p.rego", []byte("package p"), 0o600),
		os.Symlink("..2027_01_01", dir+"/..data"), os.Symlink("..data/p.rego", dir+"/p.rego"),
		os.Symlink(".", dir+"/loop"), os.Symlink("gone", dir+"/.#p.rego"),
	))
	files, err := readPath(dir)
	must.Succeed(t, err)
	if fmt.Sprint(files.paths()) != "[p.rego]" {
		t.Errorf("read %v", files.paths())
	}
}

func TestAFileInTheMiddleOfASaveIsNotServed(t *testing.T) {
	reads := []string{"package one", "package p", "package two", "package two"}
	f := &Source{options: Options{Now: time.Now}, location: location{name: ".", local: func() (Files, error) {
		defer func() { reads = reads[1:] }()
		return Files{"p.rego": []byte(reads[0])}, nil
	}}}
	for _, want := range []string{"one", "two"} {
		f.Poll(t.Context())
		if f.Err != nil || f.Latest.content.Modules[0].Text != "package "+want {
			t.Errorf("accepted %q, %v; want %s", f.Latest.content.Modules[0].Text, f.Err, want)
		}
	}
}
