package bench_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/bench/results"
	"postern.dev/postern/tests/harness"
)

func BenchmarkBesideKyverno(b *testing.B) {
	const pods = 96
	library := checkout(b, "KYVERNO_POLICIES", "kyverno/policies")
	program, postern := sandboxtest.Program(b, programs.Kyverno), harness.New(b)
	count := copyPodSecurityPolicies(b, library, postern)
	var manifests []string
	for n := range pods {
		manifest := podManifest(n%podFamily, strconv.Itoa(n), strconv.Itoa(n))
		if n%4 == 3 { // The family passes every policy, and so alone would not show that any has run.
			manifest = strings.Replace(manifest, "allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true", 1)
		}
		manifests = append(manifests, manifest)
	}
	folder, file := filepath.Join(postern.Dir, "policies"), postern.WriteFile(b, "pods.yaml", strings.Join(manifests, "\n---\n"))

	var ourReport []byte
	ours := median(starts, func(int) (cpu float64) {
		cpu, ourReport = cpuOfCommand(b, postern, "check", "-f", file, "--policies", folder, "-o", "json")
		return cpu
	})
	theirs, theirReport := cpuOfCommand(b, other(b, program), "apply", folder, "--resource", file)
	failures := countFailures(b, ourReport)
	if failures == 0 || !bytes.Contains(theirReport, fmt.Appendf(nil, "fail: %d,", failures)) {
		b.Fatalf("Postern finds %d failures, and Kyverno ends with: %s", failures, theirReport[max(0, len(theirReport)-200):])
	}

	release := statedVersion(b, program, "version")
	beside := comparison{peer: "Kyverno's CLI " + release, work: fmt.Sprintf("%d of its Pod Security policies", count)}
	beside.report(b, "kyverno-cpu", fmt.Sprintf("CPU to check %d pods in a file", pods), results.Milliseconds, theirs, ours)
}

// copyPodSecurityPolicies leaves out the kustomizations and the tests beside them. Each policy is named after its folder.
func copyPodSecurityPolicies(b *testing.B, library string, to harness.Postern) (count int) {
	for _, folder := range must.Get(filepath.Glob(filepath.Join(library, "pod-security-vpol", "*", "*")))(b) {
		name := filepath.Base(folder) + ".yaml"
		if text, err := os.ReadFile(filepath.Join(folder, name)); err == nil {
			to.WriteFile(b, filepath.Join("policies", name), string(text))
			count++
		}
	}
	if count == 0 {
		b.Fatalf("%s has no policies under pod-security-vpol", library)
	}
	return count
}

// cpuOfCommand gives the milliseconds that a check used, and its output. It may exit with 1, for a policy that fails.
func cpuOfCommand(b *testing.B, program harness.Postern, arguments ...string) (float64, []byte) {
	var output bytes.Buffer
	command := program.Command(arguments...)
	command.Stdout = &output
	err := child.Run(b.Context(), command)
	if command.ProcessState.ExitCode() != 1 {
		must.Succeed(b, err)
	}
	cpu := command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	return cpu.Seconds() * 1000, output.Bytes()
}

// countFailures counts as Kyverno does: once for each policy that an object fails.
func countFailures(b *testing.B, output []byte) (failures int) {
	var checked struct{ Objects []report.Object }
	must.Succeed(b, json.Unmarshal(output, &checked))
	for _, object := range checked.Objects {
		failed := sets.New[string]()
		for _, finding := range object.Findings {
			failed.Insert(finding.Policy)
		}
		failures += failed.Len()
	}
	return failures
}
