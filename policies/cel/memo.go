package cel

import (
	"errors"
	"slices"
	"sync"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"
	lru "github.com/hashicorp/golang-lru/v2"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel/internal/reads"
)

// memoEntries is how many keys each memo holds, at about 250 bytes each. With a memo of its own,
// a condition that reads something new in every object takes no room from the others.
const memoEntries = 128

// A memo remembers the outcomes of some conditions of one policy, by all that they read. It is nil if shortcuts are off.
type memo struct {
	conditions []*Expression
	selfCheck  *policies.SelfCheck

	// The rest is made at the first use, so that a start does not pay for it. Entries stay nil if there can be no keys.
	prepared sync.Once
	reads    *reads.Reads
	entries  *lru.Cache[reads.Key, []outcome]
}

func (c *Compiler) newMemo(conditions ...*Expression) *memo {
	if !c.takesShortcuts {
		return nil
	}
	return &memo{conditions: conditions, selfCheck: c.selfCheck}
}

// prepare allows only the inputs that are at hand. A key must not ask the cluster for what an evaluation might never read.
func (m *memo) prepare() {
	m.reads = readsOf(m.conditions...)
	if m.reads.Only(admissioncel.ObjectVarName, admissioncel.OldObjectVarName, admissioncel.RequestVarName, admissioncel.ParamsVarName) {
		m.entries, _ = lru.New[reads.Key, []outcome](memoEntries) // fails only for a size below one
	}
}

// A recall is what a memo has for one evaluation. The zero value has nothing, and keeps nothing.
type recall struct {
	memo *memo
	key  reads.Key
	// outcomes are all there if they are known, and are otherwise gathered one by one.
	outcomes []outcome
	known    bool
}

func (e *Evaluation) recall(m *memo) recall {
	if m == nil || e.plain || m.selfCheck.Failed() {
		return recall{}
	}
	m.prepared.Do(m.prepare)
	if m.entries == nil {
		return recall{}
	}
	key, hasKey := m.reads.Key((*inputs)(e))
	if !hasKey {
		return recall{}
	}
	outcomes, known := m.entries.Get(key)
	return recall{m, key, outcomes, known}
}

// outcome gives that of the memo's condition i. They must be asked for in order. Find is called if it is not known.
func (r *recall) outcome(e *Evaluation, i int, find func() outcome) outcome {
	switch {
	case r.memo == nil:
		return find()
	case !r.known:
		r.outcomes = append(r.outcomes, find())
		r.keep(e)
	}
	if r.memo.selfCheck.Due() {
		return e.checked(r.memo.selfCheck, r.memo.conditions[i], r.outcomes[i])
	}
	return r.outcomes[i]
}

// keep stores the outcomes once all are there.
func (r *recall) keep(e *Evaluation) {
	unfit := func(result outcome) bool { return !e.mayKeep(result) || !types.IsBool(result.value) }
	if len(r.outcomes) == len(r.memo.conditions) && !slices.ContainsFunc(r.outcomes, unfit) {
		r.memo.entries.Add(r.key, r.outcomes)
	}
}

// remembered evaluates an expression, unless it is a condition whose memo has the outcome.
func (e *Evaluation) remembered(expression *Expression) outcome {
	found := e.recall(expression.memo)
	return found.outcome(e, 0, func() outcome { return e.evaluate(expression) })
}

// checked compares what the shortcuts gave with plain evaluation, whose answer counts if they differ.
func (e *Evaluation) checked(check *policies.SelfCheck, condition *Expression, quick outcome) outcome {
	plain := e.aside().evaluate(condition)
	if e.ctx.Err() != nil || plain.costTooMuch() || quick.costTooMuch() {
		return quick // there is nothing to compare
	}
	matched := plain.verdict() == quick.verdict()
	check.Record(condition.doc.Object().GetName()+" "+condition.field, e.request.UID, matched)
	if matched {
		return quick
	}
	return plain
}

// verdict leaves out the cost and an error's text, since both vary with the order in which a loop meets a map's keys.
func (o outcome) verdict() [3]bool {
	return [3]bool{o.value == types.True, o.value == types.False, o.err != nil}
}

func (o outcome) costTooMuch() bool { return errors.As(o.err, new(interpreter.EvalCancelledError)) }
