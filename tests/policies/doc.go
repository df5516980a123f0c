// Package policies tests the built-in sets and the policy commands from outside. It is not part of Postern's Go API.
package policies
