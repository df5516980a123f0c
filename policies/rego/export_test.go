package rego

import "postern.dev/postern/policies"

// The tests on whole sets are outside the package, since the loader imports it.
var AgreeOnRandomPods = agreeOnRandomPods

func UsesInventory(policy *policies.Policy) bool { return policy.Validator.(*Program).usesInventory }
