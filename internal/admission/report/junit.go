package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"
)

// JUnit writes JUnit XML: a suite for each file, and a case for each object, which fails if the object is denied.
func JUnit(w io.Writer) Writer { return &junitWriter{out: w} }

type junitWriter struct {
	out    io.Writer
	suites JUnitSuites
}

func (j *junitWriter) Add(object Object) error {
	j.suites.Add(junitCaseOf(object))
	return nil
}

func (j *junitWriter) Finish(Summary) error { return j.suites.Write(j.out) }

func junitCaseOf(object Object) JUnitCase {
	var deniers, denials, remarks []string
	for _, finding := range object.Findings {
		if finding.Denies() {
			deniers = append(deniers, finding.Policy)
			denials = append(denials, textLine(object, finding))
		} else {
			remarks = append(remarks, textLine(object, finding))
		}
	}
	if object.Diff != "" {
		remarks = append(remarks, object.Diff)
	}
	remarks = append(remarks, ExplanationLines(object.Explanations)...)

	test := JUnitCase{Name: object.String(), File: object.File, Line: object.Line, Output: strings.Join(remarks, "\n")}
	if !object.Allowed {
		slices.Sort(deniers)
		test.Failure = &JUnitReason{Message: "denied by " + strings.Join(slices.Compact(deniers), ", "), Text: strings.Join(denials, "\n")}
	}
	return test
}

// JUnitSuites is a JUnit report with a suite for each file.
type JUnitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []JUnitCase `xml:"testcase"`
}

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Skipped  int `xml:"skipped,attr,omitempty"`
}

// A JUnitCase is one test. Its class is its file.
type JUnitCase struct {
	Name    string       `xml:"name,attr"`
	Class   string       `xml:"classname,attr"`
	File    string       `xml:"file,attr"`
	Line    int          `xml:"line,attr,omitempty"`
	Failure *JUnitReason `xml:"failure"`
	Skipped *JUnitReason `xml:"skipped"`
	Output  string       `xml:"system-out,omitempty"`
}

// A JUnitReason says why a test failed or was skipped, in a line and in full.
type JUnitReason struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// Add starts a new suite if the case is of another file than the last.
func (j *JUnitSuites) Add(test JUnitCase) {
	if len(j.Suites) == 0 || j.Suites[len(j.Suites)-1].Name != test.File {
		j.Suites = append(j.Suites, junitSuite{Name: test.File})
	}
	test.Class = test.File
	suite := &j.Suites[len(j.Suites)-1]
	suite.Cases = append(suite.Cases, test)
	for _, counts := range []*junitCounts{&j.junitCounts, &suite.junitCounts} {
		counts.Tests++
		counts.Failures += oneIf(test.Failure != nil)
		counts.Skipped += oneIf(test.Skipped != nil)
	}
}

// Write writes the XML.
func (j *JUnitSuites) Write(w io.Writer) error {
	j.Name = "postern"
	text, err := xml.MarshalIndent(j, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}
