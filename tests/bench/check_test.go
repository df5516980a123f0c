package bench_test

import (
	"encoding/json"
	"io"
	"testing"
	"time"

	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/tests/harness"
)

func BenchmarkGrowthOfCheck(b *testing.B) {
	atSizes(b, 1_000, func(b *testing.B, size int) {
		postern := harness.New(b)
		manifests := postern.WriteFile(b, "all.yaml", application(size, 1))
		var cpu, peak float64
		wall := median(runs, func(int) float64 {
			check := postern.Command("check", "-f", manifests, "--policies", "builtin:restricted", "-o", "json")
			output, stdout := io.Pipe()
			check.Stdout = stdout
			started := time.Now()
			process := must.Get(child.Start(check))(b)
			go func() { stdout.CloseWithError(process.Wait()) }()

			// The report comes at the end and is longer than a pipe, so the process can be measured while it waits to write.
			must.Get(output.Read(nil))(b)
			took := time.Since(started)
			cpu += cpuTime(b, process).Seconds() / runs
			peak = max(peak, peakMiB(b, process))

			var got struct{ Summary report.Summary }
			must.Succeed(b, json.NewDecoder(output).Decode(&got))
			must.Succeed(b, output.Close())
			if deployments := (size + 2) / 3; got.Summary.Objects != size || got.Summary.Denied != deployments {
				b.Fatalf("got %s", got.Summary)
			}
			return took.Seconds()
		})
		b.ReportMetric(wall, "s")
		b.ReportMetric(cpu, "CPU-s")
		b.ReportMetric(peak, "MiB")
	})
}
