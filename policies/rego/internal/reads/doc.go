// Package reads works out which parts of its input a Rego rule can read, so that the rest need not be converted for OPA,
// and a result can be remembered by those parts alone. Start at [Analyze].
//
// # What it finds
//
// Take this rule:
//
//	deny contains sprintf("%s is privileged", [c.name]) if {
//		some c in input.containers
//		c.privileged
//	}
//
// Its result depends on how many containers there are, and on each one's privileged. A name is only copied into
// the message. Nothing else matters. A [Shape] is that description: a tree that follows the input, and says of
// each part how much matters. That may be its presence and type alone, its value if it is a scalar, or all of it.
// Of a string, it may be the answers to some tests against constants; and of any value, which other parts it equals.
// A part may also be only shown, which means that it can appear in a result but cannot decide whether there is one.
//
// With a shape, [Shape.Term] converts those parts of an input, [Key.Encode] writes them as a key, and
// a [Converter] converts them with a placeholder for each string that is only copied.
//
// # How
//
// The analysis goes through each compiled body from the top, as OPA would, but with no input. Where OPA would hold
// a value, it holds a flow: the list of what that value could be, such as "any member of input.containers" or
// "the string a". It takes every branch and every definition, and follows a function anew at each call.
// Whenever a step looks at a value, the parts of the input in its flow are marked on the shape.
//
// The steps are in analysis.go, rules and functions in rules.go, and built-ins in calls.go.
//
// # Why it is sound
//
// The claim is that two inputs that agree on all that is marked get the same result.
//
//  1. A result depends only on the input, on data, and on what built-ins return. Callers remember nothing for
//     a rule that reads the cluster or calls a built-in whose answer can change; see [Reachable].
//  2. A rule gets at the input only by a reference that starts with input. The analysis follows each one that can be
//     evaluated. Rego has no recursion and no reassignment, and the compiler orders a body so that variables are
//     bound before they are used. So one pass gives each variable a flow that covers all the values it can take.
//     OPA's index of rules also looks at references that cannot be evaluated; see [Shape.SkipsTests].
//  3. A value affects evaluation only where it is tested, unified, used as a key, iterated or passed to a built-in.
//     Each of those marks all of the value, but for a few that see less of it. A test for truth or of type sees
//     the type, of which true and false are two. A comparison with a scalar fails for any collection. Iteration
//     and count see the keys. Whether a string equals, starts with, ends with or contains a constant sees that answer,
//     and the key has the answer for every constant that can reach the call. A comparison of two parts of the input
//     sees whether they are equal, and the key says which such parts are equal to which. Some built-ins, such as
//     object.get and sprintf, only hand values on, and those are followed.
//  4. Two values for one rule or key are an error unless they are equal, so they count as compared. A string that
//     they only quote may be left out of the key, provided that the rule is run with a placeholder for it and does not fail.
//  5. The size and order of a set depend on all of each member. Where either can show, the members are marked whole.
//     What remains is whether a rule that stops early first meets an error; see [Shape.StopsInSet].
//  6. Whatever is not understood marks the whole input, which is always right. That goes for with, for any form that
//     a later OPA adds, for rules that take too long to follow, and for a call that binds a function's output.
//     A key that is looked up in a rule may do that too; see lookup.go.
//
// So the two evaluations take the same steps, and differ at most in what they copy into results.
// The tests of package rego hold this to OPA, on random policies and on OPA's own conformance cases.
package reads
