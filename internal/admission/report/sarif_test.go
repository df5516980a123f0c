package report_test

import (
	"io"
	"regexp"
	"slices"
	"testing"

	"postern.dev/postern/internal/admission/report"
)

var fingerprint = regexp.MustCompile(`[0-9a-f]{16}:\d+`)

func TestAFingerprintIsUniqueAndSurvivesAMove(t *testing.T) {
	fingerprints := func(line int) []string {
		pod := deniedPod()
		pod.Findings[0].Line = line
		pod.Findings = append(pod.Findings, pod.Findings[0])
		return fingerprint.FindAllString(write(t, func(w io.Writer) report.Writer { return report.SARIF(w, "1.0", nil) }, pod), -1)
	}
	before := fingerprints(7)
	if distinct := slices.Compact(slices.Sorted(slices.Values(before))); len(distinct) != 3 || !slices.Equal(before, fingerprints(70)) {
		t.Errorf("got %q, then %q", before, fingerprints(70))
	}
}
