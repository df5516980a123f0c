package admission

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/admission/offline"
	"postern.dev/postern/policies"
)

// CheckOptions shape a check. All are optional.
type CheckOptions struct {
	// Namespace is given to namespaced objects that name none. The default is "default".
	Namespace string
	// Templates also judges the Pod that each workload would create.
	Templates bool
	// Stored is for objects read from a cluster. They get no defaults and no mutation,
	// and are not inventory to each other, since Cluster has them.
	Stored bool
	// Point defaults to policies.AtCheck, and to policies.AtScan for stored objects.
	Point policies.Point
	// Cluster has the namespaces and the inventory that the objects do not.
	// A namespace that neither has is taken to be new, with no labels of its own.
	Cluster policies.Cluster
	// Inventory holds further objects for policies to read. They are not judged.
	Inventory []map[string]any
	// Kinds has custom kinds whose definitions are not among the objects. The plural of any other is a guess.
	Kinds offline.Kinds
	// User and Groups are in the requests' userInfo.
	User   string
	Groups []string
	// MaxFindingBytes, if set, is about how much of the findings is kept. Each later object keeps only one, which decides its verdict.
	MaxFindingBytes int
	// Operation, if set, replaces CREATE. In an UPDATE each object replaces Old, and in a DELETE it is the old object itself.
	Operation string
	Old       map[string]any
	// Explain, if set, asks what each policy did.
	Explain *ExplainOptions
}

// Checked is the verdict on one object. Its objects are not masked: see object.MaskSecret.
type Checked struct {
	Allowed bool
	// Findings on a workload's Pod have their field under the workload's template.
	Findings []policies.Finding
	Excused  []Excuse
	// Matched names each validator that judged the object or its Pod.
	Matched []string
	// Defaulted is the object with its namespace and the API's defaults, and Object is that after the mutators.
	Defaulted, Object map[string]any
	Mutators          []string
	// Patch leads from Defaulted to Object. A Secret's has no values.
	Patch []Operation
	// Pod is the verdict on a workload's Pod, if mutators change that. It is nil for a stored workload.
	Pod *Checked
	// Explanations are in the order in which the policies ran. They hold nothing of a Secret's values.
	Explanations []Explanation
	// AtLimit is set if a policy was stopped for its time or memory, even if its errors are ignored.
	AtLimit bool

	expandedPod bool
}

// Check judges each object as a dry run of its creation: the API's common defaults, the mutators,
// then the validators. It edits no object, records no decision, and answers in the objects' order.
func (e *Evaluator) Check(ctx context.Context, objects []map[string]any, options CheckOptions) ([]Checked, error) {
	batch := e.NewBatch(ctx, objectSlice(objects), options)
	results := make([]Checked, len(objects))
	keptBytes := 0
	for i := range objects {
		var err error
		if results[i], err = batch.Check(ctx, i); err != nil {
			return nil, err
		}
		if options.MaxFindingBytes > 0 && keptBytes > options.MaxFindingBytes {
			results[i].keepOneFinding()
		}
		keptBytes += sizeOf(results[i].Findings)
	}
	return results, nil
}

// A checker holds what the steps of a check share.
type checker struct {
	evaluator *Evaluator
	chain     *chain
	options   CheckOptions
	kinds     offline.Kinds
	others    []map[string]any
	now       time.Time
	// written is the object at hand, as it was given.
	written map[string]any
	// only, if set, picks the validators that take part.
	only func(*policies.Policy) bool
	// explainer may be nil.
	explainer *explainer
	// atLimit is shared by the passes on the object at hand.
	atLimit *bool
}

func (c checker) check(ctx context.Context, object map[string]any) (Checked, error) {
	c.explainer, c.atLimit = newExplainer(c.options.Explain), new(false)
	result, err := c.admit(ctx, object, false)
	if err != nil {
		return result, err
	}
	pod, path := offline.PodOf(result.Object)
	// The workload that made a stored one stands for it, and for its old revisions.
	if pod != nil && c.options.Templates && (!c.options.Stored || !offline.MadeByWorkload(object)) {
		if result.expandedPod {
			// Those that see expansions have judged the Pod already, in the way that their author asked for.
			c.only = func(policy *policies.Policy) bool { return !policy.SeesExpansions }
		}
		verdict, err := c.admit(ctx, pod, true)
		if err != nil {
			return result, err
		}
		result.addPod(verdict, path)
		if len(verdict.Patch) > 0 && !c.options.Stored {
			result.Pod = &verdict
		}
	}
	slices.Sort(result.Matched)
	result.Matched = slices.Compact(result.Matched)
	result.Explanations = c.explainer.finish()
	result.Allowed, result.AtLimit = !denied(result.Findings), *c.atLimit
	return result, nil
}

// admit takes an object through both phases. Generated is set for a workload's Pod.
func (c checker) admit(ctx context.Context, object map[string]any, generated bool) (Checked, error) {
	result := Checked{Defaulted: object, Object: object}
	request, err := c.request(object, generated)
	if err != nil {
		return result, err
	}
	defer request.Release()
	request.Point, request.Now, request.Generated = c.options.Point, c.now, generated
	request.Others = c.others
	request.SetCluster(ctx, c.options.Cluster)
	if !request.Generated && request.Point == policies.AtCheck {
		request.Written = c.written
	}

	// Even a stored workload's Pods have yet to pass the mutators.
	if generated || !c.options.Stored {
		if request, err = c.mutate(ctx, request, &result); err != nil {
			return result, err
		}
	}
	p := c.run(ctx, policies.Validate, request)
	result.Findings = slices.Concat(result.Findings, p.decision.Findings)
	result.Excused = appendNew(result.Excused, p.decision.Excused)
	result.Matched, result.expandedPod = p.matched, p.expandedPod
	return result, nil
}

// mutate records what the mutators did, and gives the request that the validators should see.
func (c checker) mutate(ctx context.Context, request *policies.Request, result *Checked) (*policies.Request, error) {
	p := c.run(ctx, policies.Mutate, request)
	d := p.decision.masked()
	result.Findings, result.Excused = d.Findings, d.Excused
	if len(d.Patch) == 0 {
		return request, nil
	}
	result.Object, result.Mutators, result.Patch = p.request.Member("object"), d.Mutators, d.Patch

	// The apiserver defaults again after a patch.
	defaulted := p.request.Copy("object")
	offline.ApplyDefaults(defaulted)
	return request.WithObject(defaulted)
}

func (c checker) run(ctx context.Context, phase policies.Phase, request *policies.Request) *pass {
	p := c.evaluator.newPass(c.chain, phase, request)
	p.offline, p.explainer, p.atLimit = true, c.explainer, c.atLimit
	if phase == policies.Validate {
		p.only = c.only
	}
	p.run(ctx)
	return p
}

func appendNew[T comparable](list, more []T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// request gives the request that a dry run of writing the object would be. A workload's Pod is always created.
func (c checker) request(object map[string]any, generated bool) (*policies.Request, error) {
	u := unstructured.Unstructured{Object: object}
	gvk := u.GroupVersionKind()
	kind := map[string]string{"group": gvk.Group, "version": gvk.Version, "kind": gvk.Kind}
	resource := map[string]string{"group": gvk.Group, "version": gvk.Version, "resource": c.kinds.Find(gvk.GroupKind()).Plural}
	groups := append(slices.Clone(c.options.Groups), "system:authenticated")
	request := map[string]any{
		"uid": "check", "operation": match.Create, "dryRun": true, "name": u.GetName(),
		"kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
		"userInfo": map[string]any{"username": cmp.Or(c.options.User, "postern:check"), "groups": groups},
		"object":   object, "oldObject": nil,
	}
	switch operation := c.options.Operation; {
	case generated:
	case operation == match.Update:
		request["operation"], request["oldObject"] = operation, c.kinds.AsCreated(c.options.Old, cmp.Or(u.GetNamespace(), "default"))
	case operation == match.Delete:
		request["operation"], request["oldObject"], request["object"] = operation, object, nil
	}
	if namespace := u.GetNamespace(); namespace != "" {
		request["namespace"] = namespace
	}
	body, err := json.Marshal(map[string]any{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
	if err != nil {
		return nil, err
	}
	return policies.ParseReview(body)
}
