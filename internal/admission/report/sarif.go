package report

import (
	"cmp"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"postern.dev/postern/policies"
)

// SARIF writes SARIF 2.1.0, which forges show on the lines of a pull request. The version is Postern's.
func SARIF(w io.Writer, version string, all []*policies.Policy) Writer {
	writer := &sarifWriter{out: w, policies: all}
	writer.run.Tool.Driver = sarifDriver{Name: "postern", Version: version, Rules: []sarifRule{}}
	writer.run.Results = []sarifResult{} // null would say that the tool did not run
	return writer
}

var sarifLevels = map[policies.Action]string{policies.Deny: "error", policies.Warn: "warning"}

type sarifWriter struct {
	out      io.Writer
	policies []*policies.Policy
	run      sarifRun
}

type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver sarifDriver `json:"driver"`
		} `json:"tool"`
		Results []sarifResult `json:"results"`
	}
	sarifDriver struct {
		Name    string      `json:"name"`
		Version string      `json:"version,omitempty"`
		Rules   []sarifRule `json:"rules"`
	}
	sarifRule struct {
		ID               string    `json:"id"`
		ShortDescription sarifText `json:"shortDescription"`
		FullDescription  sarifText `json:"fullDescription,omitzero"`
	}
	sarifResult struct {
		RuleID    string          `json:"ruleId"`
		RuleIndex int             `json:"ruleIndex"`
		Level     string          `json:"level"`
		Message   sarifText       `json:"message"`
		Locations []sarifLocation `json:"locations"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifLocation struct {
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				StartLine int `json:"startLine"`
			} `json:"region"`
		} `json:"physicalLocation"`
	}
)

func (s *sarifWriter) Add(object Object) error {
	for _, finding := range object.Findings {
		var location sarifLocation
		location.Physical.Artifact.URI = fileURI(finding.File)
		location.Physical.Region.StartLine = max(finding.Line, 1)
		s.run.Results = append(s.run.Results, sarifResult{
			RuleID:    finding.Policy,
			RuleIndex: s.ruleIndex(finding.Policy),
			Level:     cmp.Or(sarifLevels[finding.Action], "note"),
			Message:   sarifMessage(object.String() + ": " + finding.Message),
			Locations: []sarifLocation{location},
		})
	}
	return nil
}

func (s *sarifWriter) Finish(Summary) error {
	log := sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{s.run}}
	return encodeJSON(s.out, log, "")
}

// ruleIndex lists a policy among the run's rules when it first has a result.
func (s *sarifWriter) ruleIndex(name string) int {
	driver := &s.run.Tool.Driver
	if i := slices.IndexFunc(driver.Rules, func(rule sarifRule) bool { return rule.ID == name }); i >= 0 {
		return i
	}

	policy := findPolicy(s.policies, name)
	driver.Rules = append(driver.Rules, sarifRule{
		ID:               name,
		ShortDescription: sarifMessage(cmp.Or(policy.Title, name)),
		FullDescription:  sarifMessage(policy.Description),
	})
	return len(driver.Rules) - 1
}

// sarifMessage doubles braces, which SARIF keeps for placeholders.
func sarifMessage(text string) sarifText {
	return sarifText{strings.NewReplacer("{", "{{", "}", "}}").Replace(text)}
}

func fileURI(file string) string {
	address := url.URL{Path: filepath.ToSlash(file)}
	if filepath.IsAbs(file) {
		address.Scheme = "file"
	}
	return address.String()
}
