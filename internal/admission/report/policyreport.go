package report

import (
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/naming"
	"postern.dev/postern/policies"
)

// PolicyReports writes a stream of wgpolicyk8s.io reports, for kubectl to apply. Each object that a policy judged gets its
// own, which keeps a report far below the apiserver's size limit and lets the cluster delete it along with the object.
func PolicyReports(w io.Writer, install naming.Module, all []*policies.Policy, now time.Time) Writer {
	return &policyReportWriter{out: w, install: install, policies: all, now: now}
}

type policyReportWriter struct {
	out      io.Writer
	install  naming.Module
	policies []*policies.Policy
	now      time.Time
}

type (
	// PolicyReport holds the results for one object. A ClusterPolicyReport has the same fields.
	PolicyReport struct {
		metav1.TypeMeta
		metav1.ObjectMeta `json:"metadata"`
		Scope             corev1.ObjectReference `json:"scope"`
		Summary           map[string]int         `json:"summary"`
		Results           []policyResult         `json:"results"`
	}
	policyResult struct {
		Source     string            `json:"source"`
		Policy     string            `json:"policy"`
		Result     string            `json:"result"`
		Message    string            `json:"message,omitempty"`
		Category   string            `json:"category,omitempty"`
		Severity   string            `json:"severity,omitempty"`
		Properties map[string]string `json:"properties,omitempty"`
		Timestamp  metav1.Timestamp  `json:"timestamp"`
	}
)

func (p *policyReportWriter) Add(object Object) error {
	if len(object.Findings)+len(object.Excused)+len(object.Passed) == 0 {
		return nil
	}

	text, err := yaml.Marshal(p.report(object))
	if err != nil {
		return fmt.Errorf("%s: %w", object, err)
	}
	_, err = fmt.Fprintf(p.out, "---\n%s", text)
	return err
}

// NewPolicyReport gives the report that [PolicyReports] would write for an object.
func NewPolicyReport(object Object, install naming.Module, all []*policies.Policy, now time.Time) *PolicyReport {
	return (&policyReportWriter{install: install, policies: all, now: now}).report(object)
}

// PolicyReportName names an install's report on the object that has a UID.
func PolicyReportName(install naming.Module, uid string) string { return string(install) + "-" + uid }

func (p *policyReportWriter) report(object Object) *PolicyReport {
	report := p.emptyReport(object)
	for _, finding := range object.Findings {
		result := p.result(finding.Policy, resultOf(finding))
		result.Message = finding.Message
		result.Properties = map[string]string{"action": string(finding.Action)}
		if finding.Field != "" {
			result.Properties["field"] = finding.Field
		}
		report.Results = append(report.Results, result)
	}
	for _, excuse := range object.Excused {
		result := p.result(excuse.Policy, "skip")
		result.Message = excuse.Reason
		result.Properties = map[string]string{"exception": excuse.Exception}
		report.Results = append(report.Results, result)
	}
	for _, policy := range object.Passed {
		report.Results = append(report.Results, p.result(policy, "pass"))
	}
	for _, result := range report.Results {
		report.Summary[result.Result]++
	}
	return &report
}

func (p *policyReportWriter) Finish(Summary) error { return nil }

func (p *policyReportWriter) emptyReport(object Object) PolicyReport {
	kind := "PolicyReport"
	if object.Namespace == "" {
		kind = "ClusterPolicyReport"
	}

	scope := corev1.ObjectReference{
		APIVersion: object.APIVersion, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name, UID: types.UID(object.UID),
	}
	return PolicyReport{
		TypeMeta: metav1.TypeMeta{APIVersion: "wgpolicyk8s.io/v1alpha2", Kind: kind},
		ObjectMeta: metav1.ObjectMeta{
			Name:            PolicyReportName(p.install, object.UID),
			Namespace:       object.Namespace,
			Labels:          map[string]string{"app.kubernetes.io/managed-by": "postern"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: scope.APIVersion, Kind: scope.Kind, Name: scope.Name, UID: scope.UID}},
		},
		Scope:   scope,
		Summary: map[string]int{"pass": 0, "fail": 0, "warn": 0, "error": 0, "skip": 0},
	}
}

func (p *policyReportWriter) result(policy, outcome string) policyResult {
	about := findPolicy(p.policies, policy)
	result := policyResult{Source: "postern", Policy: policy, Result: outcome, Category: about.Category}
	result.Timestamp.Seconds = p.now.Unix()
	// A policy's severity is free text, and the report's schema allows only these.
	if slices.Contains([]string{"critical", "high", "medium", "low", "info"}, about.Severity) {
		result.Severity = about.Severity
	}
	return result
}

func resultOf(finding Finding) string {
	switch {
	case finding.Error:
		return "error"
	case finding.Action == policies.Warn:
		return "warn"
	default:
		return "fail"
	}
}
