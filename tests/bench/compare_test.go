package bench_test

import (
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/bench/results"
	"postern.dev/postern/tests/harness"
)

// recordVariable has the rows kept for the manual. ./task bench:record sets it.
const recordVariable = "BENCH_RECORD"

// A comparison is one peer, and the work that both sides are given.
type comparison struct{ peer, work string }

// report prints both sides' figures as a row of the manual's table.
func (c comparison) report(b *testing.B, id, measure string, unit results.Unit, theirs, ours float64) {
	row := results.Row{ID: id, Peer: c.peer, Work: c.work, Measure: measure, Unit: unit, Theirs: theirs, Ours: ours}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(theirs/ours, "x-"+id)
	fmt.Println(row)
	if os.Getenv(recordVariable) != "" {
		must.Succeed(b, results.Record(sandboxtest.Repository(b), machine(b), row))
	}
}

var processorName = regexp.MustCompile(`model name\s*: (.*?)(?: \d+-Core Processor)?\n`)

func machine(b *testing.B) string {
	processor := runtime.GOARCH
	if found := processorName.FindSubmatch(must.Get(os.ReadFile("/proc/cpuinfo"))(b)); found != nil {
		processor = string(found[1])
	}
	return fmt.Sprintf("%d cores (%s), with Linux and Go %s", runtime.NumCPU(), processor, strings.TrimPrefix(runtime.Version(), "go"))
}

// builtVersion gives the version of the Go module that a program was compiled from.
func builtVersion(b *testing.B, path string) string {
	return strings.TrimPrefix(must.Get(buildinfo.ReadFile(path))(b).Main.Version, "v")
}

func npmVersion(b *testing.B, folder string) string {
	var description struct{ Version string }
	must.Succeed(b, json.Unmarshal(must.Get(os.ReadFile(filepath.Join(folder, "package.json")))(b), &description))
	return description.Version
}

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)

// statedVersion gives the first version that a command prints.
func statedVersion(b *testing.B, path string, arguments ...string) string {
	said := other(b, path).Run(b, arguments...).Expect(b, 0)
	version := versionNumber.FindString(said.Stdout)
	if version == "" {
		b.Fatalf("%s states no version: %s", path, said)
	}
	return version
}

// other runs a peer as the harness runs Postern: with a home of its own, and no cluster unless it is given one.
func other(b *testing.B, path string) harness.Postern {
	peer := harness.New(b).With("KUBECONFIG", os.DevNull)
	peer.Binary = path
	return peer
}

// checkout gives the folder of another project's policies.
func checkout(b *testing.B, variable, repository string) string {
	folder := os.Getenv(variable)
	if folder == "" {
		sandboxtest.Missing(b, "%s names no checkout of %s", variable, repository)
	}
	return folder
}
