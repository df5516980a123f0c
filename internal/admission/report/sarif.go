package report

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"postern.dev/postern/policies"
)

// SARIF writes SARIF 2.1.0, which forges show on the lines of a pull request. The version is Postern's.
func SARIF(w io.Writer, version string, all []*policies.Policy) Writer {
	writer := &sarifWriter{out: w, policies: all, seen: map[string]int{}}
	writer.run.Tool.Driver = sarifDriver{Name: "postern", Version: version, Rules: []sarifRule{}}
	writer.run.Results = []sarifResult{} // null would say that the tool did not run
	return writer
}

var sarifLevels = map[policies.Action]string{policies.Deny: "error", policies.Warn: "warning"}

type sarifWriter struct {
	out      io.Writer
	policies []*policies.Policy
	run      sarifRun
	// seen counts the results so far that have each fingerprint.
	seen map[string]int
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
		Results     []sarifResult     `json:"results"`
		Invocations []sarifInvocation `json:"invocations,omitempty"`
	}
	sarifDriver struct {
		Name    string      `json:"name"`
		Version string      `json:"version,omitempty"`
		Rules   []sarifRule `json:"rules"`
	}
	sarifRule struct {
		ID               string          `json:"id"`
		ShortDescription sarifText       `json:"shortDescription"`
		FullDescription  sarifText       `json:"fullDescription"`
		Help             sarifText       `json:"help"`
		Properties       sarifProperties `json:"properties,omitzero"`
	}
	sarifProperties struct {
		Tags     []string `json:"tags,omitempty"`
		Severity string   `json:"security-severity,omitempty"`
	}
	sarifResult struct {
		RuleID       string            `json:"ruleId"`
		RuleIndex    int               `json:"ruleIndex"`
		Level        string            `json:"level"`
		Message      sarifText         `json:"message"`
		Locations    []sarifLocation   `json:"locations"`
		Fingerprints map[string]string `json:"partialFingerprints"`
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
		Logical []sarifLogicalLocation `json:"logicalLocations,omitempty"`
	}
	sarifLogicalLocation struct {
		Name          string `json:"name"`
		QualifiedName string `json:"fullyQualifiedName"`
		Kind          string `json:"kind"`
	}
	sarifInvocation struct {
		Successful    bool                `json:"executionSuccessful"`
		Notifications []sarifNotification `json:"toolExecutionNotifications"`
	}
	sarifNotification struct {
		Level   string    `json:"level"`
		Message sarifText `json:"message"`
	}
)

func (s *sarifWriter) Add(object Object) error {
	for _, finding := range object.Findings {
		s.run.Results = append(s.run.Results, sarifResult{
			RuleID:       finding.Policy,
			RuleIndex:    s.ruleIndex(finding.Policy),
			Level:        cmp.Or(sarifLevels[finding.Action], "note"),
			Message:      sarifMessage(object.String() + ": " + finding.Message),
			Locations:    []sarifLocation{sarifLocationOf(object, finding)},
			Fingerprints: map[string]string{"primaryLocationLineHash": s.fingerprint(object, finding)}, // the only key that GitHub reads
		})
	}
	return nil
}

// fingerprint leaves out the line, so that an alert stays the same one when the text above it changes.
func (s *sarifWriter) fingerprint(object Object, finding Finding) string {
	identity := fmt.Sprintf("%q", []string{fileURI(finding.File), object.String(), finding.Policy, finding.Field})
	s.seen[identity]++
	return fmt.Sprintf("%.8x:%d", sha256.Sum256([]byte(identity)), s.seen[identity])
}

// sarifLocationOf gives an object of a cluster its name for a path, since forges refuse a result that has none.
func sarifLocationOf(object Object, finding Finding) (location sarifLocation) {
	location.Physical.Artifact.URI = fileURI(cmp.Or(finding.File, object.String()))
	location.Physical.Region.StartLine = max(finding.Line, 1)
	if finding.File == "" {
		location.Logical = []sarifLogicalLocation{{Name: object.Name, QualifiedName: object.String(), Kind: "resource"}}
	}
	return location
}

func (s *sarifWriter) Finish(summary Summary) error {
	if len(summary.Unread) > 0 {
		var incomplete sarifInvocation
		for _, unread := range summary.Unread {
			incomplete.Notifications = append(incomplete.Notifications, sarifNotification{Level: "error", Message: sarifMessage(unread)})
		}
		s.run.Invocations = []sarifInvocation{incomplete}
	}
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
	description := sarifMessage(cmp.Or(policy.Description, policy.Title, name))
	driver.Rules = append(driver.Rules, sarifRule{
		ID:               name,
		ShortDescription: sarifMessage(cmp.Or(policy.Title, name)),
		FullDescription:  description,
		Help:             description,
		Properties:       securityProperties(policy.Severity, policy.Category),
	})
	return len(driver.Rules) - 1
}

// securityProperties gives a score within GitHub's range for the severity. A policy that states
// none is a security alert only if its category says so, as the built-in ones' does.
func securityProperties(severity, category string) sarifProperties {
	if severity == "" && strings.Contains(strings.ToLower(category), "security") {
		severity = "medium"
	}
	score, scored := map[string]string{"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0"}[strings.ToLower(severity)]
	if !scored {
		return sarifProperties{}
	}
	return sarifProperties{Tags: []string{"security"}, Severity: score}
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
