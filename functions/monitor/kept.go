package monitor

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault"
)

// maxListedBytes is twice what an evaluator keeps of one verdict, so the denials always fit.
const maxListedBytes = 4 << 20

// Verdicts has the gravest first.
var Verdicts = []string{"denied", "warned", "audited", "excused", "mutated", "allowed"}

var errNotKept = fault.NotFound.Errorf(
	"That decision is not kept: newer ones have replaced it, or the process that made it has ended. The decision log keeps them.")

// A Decision is one that a replica still has.
type Decision struct{ admission.Decision }

// ID is the same in every process, and another replica has no decision that could be shown in this one's place.
func (d Decision) ID() string {
	sum := sha256.Sum256(fmt.Append(nil, d.UID, " ", d.Phase, " ", d.Time.UnixNano()))
	return hex.EncodeToString(sum[:8])
}

// Verdict tells an object that an exception let in from one that passed.
func (d Decision) Verdict() string {
	verdict := d.Decision.Verdict()
	if verdict == "allowed" && len(d.Excused) > 0 {
		return "excused"
	}
	return verdict
}

// Kept is the latest decisions of each verdict, newest first.
type Kept struct {
	Decisions []Decision `json:"decisions"`
	// Replicas counts the other processes that answered, and Problems names those that did not.
	Replicas int      `json:"-"`
	Problems []string `json:"-"`
}

// Explained is a decision that has been judged again. The review itself never leaves the process that got it.
type Explained struct {
	Decision Decision `json:"decision"`
	// Again is the decision that the explanations lead to. It is nil if the review was not kept, or there is a Problem.
	Again        *Decision               `json:"again,omitempty"`
	Explanations []admission.Explanation `json:"explanations,omitempty"`
	Problem      string                  `json:"problem,omitempty"`
}

// Local is the decisions of this process.
type Local struct{ Evaluator *admission.Evaluator }

// Kept leaves out the mildest and oldest decisions if all together are too large.
func (l Local) Kept(context.Context) (Kept, error) {
	var all []Decision
	for _, each := range l.all() {
		all = append(all, Decision{*each.Decision})
	}
	slices.SortStableFunc(all, newestFirst)
	return Kept{Decisions: gravestWithin(maxListedBytes, all)}, nil
}

// Explain judges a decision's review again, with the policies and the cluster as they are now.
func (l Local) Explain(ctx context.Context, id string) (Explained, error) {
	all := l.all()
	index := slices.IndexFunc(all, func(each admission.Notable) bool { return Decision{*each.Decision}.ID() == id })
	if index < 0 {
		return Explained{}, errNotKept
	}

	found := all[index]
	explained := Explained{Decision: Decision{*found.Decision}}
	if found.Review == nil {
		return explained, nil
	}
	again, explanations, err := l.Evaluator.Explain(ctx, found.Phase, found.Review, found.Time, admission.ExplainOptions{})
	if err != nil {
		explained.Problem = err.Error()
	} else {
		explained.Again, explained.Explanations = &Decision{*again}, explanations
	}
	return explained, nil
}

// all gives the notable decisions, and the recent ones that are not among them.
func (l Local) all() []admission.Notable {
	recent, all := l.Evaluator.Recent(0).Decisions, l.Evaluator.Notable()
	notable := map[*admission.Decision]bool{}
	for _, each := range all {
		notable[each.Decision] = true
	}
	for _, each := range recent {
		if !notable[each] {
			all = append(all, admission.Notable{Decision: each})
		}
	}
	return all
}

func newestFirst(a, b Decision) int { return b.Time.Compare(a.Time) }

// gravestWithin gives the room to one verdict after another, and keeps the order.
func gravestWithin(room int, all []Decision) []Decision {
	fits := make([]bool, len(all))
	for _, verdict := range Verdicts {
		for i, each := range all {
			if each.Verdict() == verdict && each.Size() <= room {
				fits[i] = true
				room -= each.Size()
			}
		}
	}

	chosen := []Decision{}
	for i, each := range all {
		if fits[i] {
			chosen = append(chosen, each)
		}
	}
	return chosen
}
