package policytest

import (
	"context"
	"regexp"

	"postern.dev/postern/internal/admission/policytest/kyvernotest"
)

func (r *Report) addKyvernoSuites(ctx context.Context, paths []string, only *regexp.Regexp) error {
	for _, path := range paths {
		suites, err := kyvernotest.Find(path)
		if err != nil {
			return err
		}
		for _, suite := range suites {
			r.dropNoticesOf(suite.Fixtures())
			r.addKyvernoCases(suite.Run(ctx), only)
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	return nil
}

func (r *Report) addKyvernoCases(cases []kyvernotest.Case, only *regexp.Regexp) {
	for _, c := range cases {
		result := TestResult{Name: c.Name, File: c.File, Line: c.Line, Output: c.Messages}
		if c.Skipped {
			result.Reason = c.Err.Error()
		}
		if only.MatchString(c.Name) {
			r.add(result, c.Skipped, c.Err)
		}
	}
}
