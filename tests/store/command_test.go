package store_test

import (
	"path/filepath"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/tests/harness"
)

func TestTheStoreCommandMovesItemsBetweenInstalls(t *testing.T) {
	t.Parallel()
	from, to := harness.OnCluster(t), harness.OnCluster(t)
	from.Run(t, "store", "list").Expect(t, 0, "No items.")
	pepr, err := filepath.Abs("testdata/peprstore.yaml")
	must.Succeed(t, err)
	from.Run(t, "store", "import", pepr).Expect(t, 0, "2 written, 0 unchanged")

	piped := from
	piped.Stdin = "\xff\x00\r\n"
	piped.Run(t, "store", "set", "foo", "binary", "--ttl", "1h").Expect(t, 0, "binary")
	from.Run(t, "store", "set", "foo", "binary", "other", "--if-absent").Expect(t, 1, "written by another")
	from.Run(t, "store", "list", "foo-bar", "-o", "json").Expect(t, 0, `"key": "count"`, `"bytes": 1`)
	export := from.Run(t, "store", "export").Expect(t, 0, `"value": "café"`, `"expiresAt"`).Stdout

	to.Run(t, "store", "set", "foo-bar", "count", "4").Expect(t, 0)
	to.Stdin = export
	to.Run(t, "store", "import", "-").Expect(t, 1, `item "count" of foo-bar already has another value`)
	to.Run(t, "store", "get", "foo", "binary").Expect(t, 1, "no such item")
	to.Run(t, "store", "import", "-", "--overwrite").Expect(t, 0, "3 written")
	if again := to.Run(t, "store", "export").Stdout; again != export {
		t.Errorf("the second install exports\n%s\nand the first\n%s", again, export)
	}
	if got := to.Run(t, "store", "get", "foo", "binary").Stdout; got != piped.Stdin {
		t.Errorf("the value came back as %q", got)
	}
	to.Run(t, "store", "delete", "foo", "binary").Expect(t, 0)
	to.Run(t, "store", "import", "-").Expect(t, 0, "1 written, 2 unchanged")
}

func TestTheStoreCommandRefusesBadInput(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Run(t, "store", "list").Expect(t, 3, "no cluster is configured")
	p.Run(t, "store", "get", "a,b", "k").Expect(t, 2, "not a capability's name")
	p.Run(t, "store", "import", "missing.json").Expect(t, 2, "missing.json")
	p.Run(t, "store", "import", p.WriteFile(t, "new.yaml", "format: 2\n")).Expect(t, 2, "new.yaml:1", "format 2")
	p.Run(t, "store", "lst").Expect(t, 2, "lst")
}
