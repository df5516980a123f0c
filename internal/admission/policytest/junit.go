package policytest

import (
	"io"
	"strings"

	"postern.dev/postern/internal/admission/report"
)

// WriteJUnit writes JUnit XML, with a suite for each file.
func (r Report) WriteJUnit(w io.Writer) error {
	var suites report.JUnitSuites
	for _, result := range r.Results {
		test := report.JUnitCase{Name: result.Name, File: result.File, Line: result.Line, Output: strings.Join(result.Output, "\n")}
		firstLine, _, _ := strings.Cut(result.Reason, "\n")
		switch reason := (&report.JUnitReason{Message: firstLine, Text: result.Reason}); result.Outcome {
		case Fail:
			test.Failure = reason
		case Skip:
			test.Skipped = reason
		}
		suites.Add(test)
	}
	return suites.Write(w)
}
