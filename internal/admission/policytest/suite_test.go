package policytest

import (
	"testing"

	"postern.dev/postern/internal/fault"
)

func FuzzParseSuites(f *testing.F) {
	const head = "apiVersion: test.gatekeeper.sh/v1alpha1\nkind: Suite\n"
	f.Add(head + "tests: [{name: a, cases: [{assertions: [{violations: 2, message: x}, violations: no]}]}]")
	f.Add(head + "tests: [{cases: [{assertions: [{violations: [], message: '('}]}]}]")
	f.Add(head + "tests: {unknown: 1}")
	f.Add("- 1\n- kind: Suite")
	f.Fuzz(func(t *testing.T, text string) {
		suites, err := parseSuites("suite.yaml", []byte(text))
		if kind := fault.KindOf(err); err != nil && kind != fault.Invalid && kind != fault.TooLarge {
			t.Fatalf("bad input was not called that: %v", err)
		}
		for _, s := range suites {
			for _, test := range s.Tests {
				for _, testCase := range test.Cases {
					for _, a := range testCase.Assertions {
						if a.Message == "" && a.check(nil) == nil && a.check([]string{"violation"}) == nil {
							t.Fatalf("the assertion %s cannot fail", a.Violations)
						}
					}
				}
			}
		}
	})
}
