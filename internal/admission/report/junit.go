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
	suites []junitSuite
}

type (
	junitReport struct {
		XMLName  xml.Name     `xml:"testsuites"`
		Name     string       `xml:"name,attr"`
		Tests    int          `xml:"tests,attr"`
		Failures int          `xml:"failures,attr"`
		Suites   []junitSuite `xml:"testsuite"`
	}
	junitSuite struct {
		Name     string      `xml:"name,attr"`
		Tests    int         `xml:"tests,attr"`
		Failures int         `xml:"failures,attr"`
		Cases    []junitCase `xml:"testcase"`
	}
	junitCase struct {
		Name    string        `xml:"name,attr"`
		Class   string        `xml:"classname,attr"`
		File    string        `xml:"file,attr"`
		Line    int           `xml:"line,attr,omitempty"`
		Failure *junitFailure `xml:"failure"`
		Output  string        `xml:"system-out,omitempty"`
	}
	junitFailure struct {
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
)

func (j *junitWriter) Add(object Object) error {
	if len(j.suites) == 0 || j.suites[len(j.suites)-1].Name != object.File {
		j.suites = append(j.suites, junitSuite{Name: object.File})
	}

	suite := &j.suites[len(j.suites)-1]
	suite.Cases = append(suite.Cases, junitCaseOf(object))
	suite.Tests++
	suite.Failures += oneIf(!object.Allowed)
	return nil
}

func junitCaseOf(object Object) junitCase {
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

	test := junitCase{Name: object.String(), Class: object.File, File: object.File, Line: object.Line, Output: strings.Join(remarks, "\n")}
	if !object.Allowed {
		slices.Sort(deniers)
		test.Failure = &junitFailure{Message: "denied by " + strings.Join(slices.Compact(deniers), ", "), Text: strings.Join(denials, "\n")}
	}
	return test
}

func (j *junitWriter) Finish(summary Summary) error {
	text, err := xml.MarshalIndent(junitReport{Name: "postern", Tests: summary.Objects, Failures: summary.Denied, Suites: j.suites}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(j.out, "%s%s\n", xml.Header, text)
	return err
}
