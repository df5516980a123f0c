package policies

import (
	"context"
	"slices"
)

// maxTraced bounds each list of a trace, since a policy may fire for every item of a large object.
const maxTraced = 50

// A Trace records how one run of a program came to its result. It travels in the run's context, and changes no result.
type Trace struct {
	// Explain asks for Expressions. Print and Steps also ask for Printed and for EngineTrace, which only Rego has.
	Explain, Print, Steps bool
	// Coverage may be nil.
	Coverage *Coverage

	Expressions []Expression
	// Omitted counts the expressions that there was no room for.
	Omitted              int
	Printed, EngineTrace []string

	// Miss names a condition of the program's own that left the request out. It counts only if Judged is false.
	Miss   string
	Judged bool
}

// An Expression is a piece of a policy's source, with what it came to and the values that it saw.
type Expression struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	Text string `json:"text"`
	// Result is true, false, undefined, an error, or what a mutation did.
	Result string  `json:"result"`
	Values []Value `json:"values,omitempty"`
	// Because holds the parts, and the rules or variables behind them, that decided the result.
	Because []Expression `json:"because,omitempty"`
}

// A Value is what a variable or a field held, written in the policy's language.
type Value struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// See adds a value, unless the expression has one of that name.
func (e *Expression) See(name, value string) {
	if !slices.ContainsFunc(e.Values, func(seen Value) bool { return seen.Name == name }) {
		e.Values = append(e.Values, Value{name, value})
	}
}

// Add records an expression, or counts it if the trace is full.
func (t *Trace) Add(expression Expression) {
	if len(t.Expressions) < maxTraced {
		t.Expressions = append(t.Expressions, expression)
	} else {
		t.Omitted++
	}
}

type traceKey struct{}

// WithTrace has the programs that run in a context write to a trace. With nil they write to none.
func WithTrace(ctx context.Context, trace *Trace) context.Context {
	return context.WithValue(ctx, traceKey{}, trace)
}

// TraceOf is nil unless somebody is asking, which at admission nobody is.
func TraceOf(ctx context.Context) *Trace {
	trace, _ := ctx.Value(traceKey{}).(*Trace)
	return trace
}
