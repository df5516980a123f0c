package policies

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies/internal/reads"
	"postern.dev/postern/policies/review"
)

// A Cluster is where policies get what the review does not hold.
type Cluster interface {
	// Namespace returns a shared object, or nil if there is no such namespace.
	Namespace(ctx context.Context, name string) (map[string]any, error)
	// Inventory returns a snapshot that meets the needs. What cannot be read is an error, never empty.
	Inventory(ctx context.Context, needs []Need) (*Inventory, error)
}

// An Input is one review as a set's policies see it. It is converted for OPA at most once,
// and only if some policy's result is not already known. It is for one goroutine at a time.
type Input struct {
	set     *Set
	review  *review.Review
	cluster Cluster
	now     time.Time

	forPackages, forTemplates, withNamespace *inputDocument
	// cache holds the values of helper rules, which packages share.
	cache *ruleCache
	old   *Input
}

// NewInput prepares a review. The cluster may be nil; now is what time.now_ns returns.
func (s *Set) NewInput(r *review.Review, cluster Cluster, now time.Time) *Input {
	return &Input{set: s, review: r, cluster: cluster, now: now}
}

func (in *Input) unchanged() *Input {
	if in.old == nil {
		in.old = in.set.NewInput(in.review.Unchanged(), in.cluster, in.now)
	}
	return in.old
}

type inputDocument struct {
	json      *fastjson.Value
	reads     *reads.Shape
	converted *ast.Term
	// evaluations counts the programs whose result was not known.
	evaluations int
}

// fewEvaluations is up to how many templates it is cheaper to convert each one's parts than those of all.
const fewEvaluations = 3

func (d *inputDocument) term(p *program) *ast.Term {
	if d.evaluations++; p.isTemplate() && d.evaluations <= fewEvaluations {
		return p.reads.Term(d.json)
	}
	if d.converted == nil {
		d.converted = d.reads.Term(d.json)
	}
	return d.converted
}

// document gives input for a package, and input.review for a template.
func (in *Input) document(ctx context.Context, p *program) (*inputDocument, error) {
	if !p.isTemplate() {
		if in.forPackages == nil {
			in.forPackages = &inputDocument{json: in.review.JSON(), reads: &in.set.packageReads}
		}
		return in.forPackages, nil
	}
	if in.forTemplates == nil {
		request := in.review.JSON().Get("request")
		if in.review.Operation == match.Delete {
			if in.review.OldObject == nil {
				return nil, errors.New("a DELETE has no oldObject")
			}
			request = review.Replace(request, "object", request.Get("oldObject"))
		}
		in.forTemplates = &inputDocument{json: request, reads: &in.set.templateReads}
	}
	if !p.reads.Reaches("namespaceObject") {
		return in.forTemplates, nil
	}
	if in.withNamespace == nil {
		namespace, err := in.namespaceObject(ctx)
		if err != nil {
			return nil, err
		}
		in.withNamespace = &inputDocument{json: review.Replace(in.forTemplates.json, "namespaceObject", namespace), reads: &in.set.templateReads}
	}
	return in.withNamespace, nil
}

// namespaceObject is nil, as in Gatekeeper, for a cluster-scoped object or an unknown namespace.
func (in *Input) namespaceObject(ctx context.Context) (*fastjson.Value, error) {
	if in.cluster == nil || in.review.Namespace == "" || in.review.IsNamespace() {
		return nil, nil
	}
	namespace, err := in.cluster.Namespace(ctx, in.review.Namespace)
	if err != nil {
		return nil, fmt.Errorf("read namespace %s: %w", in.review.Namespace, err)
	}
	return review.Encode(namespace)
}

// takeCache lends the shared cache to a package. An evaluation that fails does not give it back:
// it may hold a value that stands for an error, and the next policy must meet that error too.
func (in *Input) takeCache(p *program) *ruleCache {
	if in.cache == nil || !p.sharesCache() {
		return newRuleCache(p.functions)
	}
	cache := in.cache
	in.cache = nil
	return cache
}

func (in *Input) returnCache(p *program, cache *ruleCache) {
	cache.commit()
	if p.sharesCache() {
		in.cache = cache
	}
}

func (p *program) sharesCache() bool { return !p.isTemplate() && p.repeatable() }
