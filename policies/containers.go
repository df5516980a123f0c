package policies

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/object"
)

var containerLists = []string{"containers", "initContainers", "ephemeralContainers"}

// ForContainers reports whether the exception excuses only some containers, and not the whole object.
func (e *Exception) ForContainers() bool { return len(e.Containers)+len(e.Images) > 0 }

func (e *Exception) coversContainer(container map[string]any) bool {
	fits := func(globs []string, key string) bool {
		return len(globs) == 0 || match.AnyGlob(globs, object.String(container, key))
	}
	return fits(e.Containers, "name") && fits(e.Images, "image")
}

// RunExcusing is Run, with the containers that some exceptions cover excused. It also gives the exceptions that covered
// a container, if they changed the result.
func (p *Policy) RunExcusing(ctx context.Context, phase Phase, request *Request, exceptions []*Exception) (Result, []*Exception, error) {
	result, err := p.Run(ctx, phase, request)
	if err != nil || len(exceptions) == 0 || len(result.Findings) == 0 && result.Object == nil {
		return result, nil, err
	}
	excused := findExcused(request.Member("object"), exceptions)
	if len(excused.exceptions) == 0 {
		return result, nil, nil
	}

	narrowed := result
	if result.Object != nil {
		narrowed.Object = excused.restore(result.Object)
	}
	if len(result.Findings) > 0 {
		// If the rest cannot be judged by itself, nothing is excused.
		if findings, err := excused.judgeRest(ctx, p, phase, request); err == nil {
			narrowed.Findings = findings
		}
	}
	if reflect.DeepEqual(narrowed, result) {
		return result, nil, nil
	}
	return narrowed, excused.exceptions, nil
}

// excusedContainers are the containers of one object that exceptions cover.
type excusedContainers struct {
	// path leads to the Pod's spec.
	path []string
	// covered holds the containers by their list, and then by their index in it.
	covered    map[string]map[int]map[string]any
	exceptions []*Exception
}

func findExcused(fields map[string]any, exceptions []*Exception) excusedContainers {
	path := append(object.PodTemplatePath(object.GroupVersionKind(fields).GroupKind()), "spec")
	if fields["kind"] == "PodTemplate" {
		path = []string{"template", "spec"}
	}

	excused := excusedContainers{path: path, covered: map[string]map[int]map[string]any{}}
	for _, list := range containerLists {
		excused.covered[list] = map[int]map[string]any{}
		for i, container := range object.Maps(object.Map(fields, path...), list) {
			first := slices.IndexFunc(exceptions, func(e *Exception) bool { return e.coversContainer(container) })
			if first < 0 {
				continue
			}
			excused.covered[list][i] = container
			if !slices.Contains(excused.exceptions, exceptions[first]) {
				excused.exceptions = append(excused.exceptions, exceptions[first])
			}
		}
	}
	return excused
}

// restore undoes a mutator's edits to the containers. It finds them by name, since the mutator may have moved them.
func (c excusedContainers) restore(mutated map[string]any) map[string]any {
	restored := object.Copy(mutated)
	spec := object.Map(restored, c.path...)
	for list, covered := range c.covered {
		originals := make(map[string]map[string]any, len(covered))
		for _, container := range covered {
			originals[object.String(container, "name")] = container
		}
		for i, container := range object.Maps(spec, list) {
			if original := originals[object.String(container, "name")]; original != nil {
				object.List(spec, list)[i] = original
			}
		}
	}
	return restored
}

// judgeRest runs the policy on the object without the containers. Dropping the findings about them would not do:
// many name no field, and one message may be about several containers.
func (c excusedContainers) judgeRest(ctx context.Context, policy *Policy, phase Phase, request *Request) ([]Finding, error) {
	rest, moved := c.without(request.Member("object"))
	reduced, err := request.WithObject(rest)
	if err != nil {
		return nil, err
	}
	reduced.DryRun = true // the first run has had any side effects
	if trace := TraceOf(ctx); trace != nil {
		trace.Expressions, trace.Omitted = nil, 0 // this run is the one that decides
	}
	if request.Written != nil {
		// A mutator may have added or moved containers, so those of the file are found anew.
		reduced.Written, _ = findExcused(request.Written, c.exceptions).without(request.Written)
	}
	result, err := policy.Run(ctx, phase, reduced)

	renumber := strings.NewReplacer(moved...).Replace
	findings := slices.Clone(result.Findings)
	for i, finding := range findings {
		if finding.Error {
			return nil, errors.New(finding.Message)
		}
		findings[i].Field, findings[i].Message = renumber(finding.Field), renumber(finding.Message)
	}
	return findings, err
}

// without copies an object, leaving the containers out. It also gives pairs of a container's field in the copy, and in the object.
func (c excusedContainers) without(whole map[string]any) (rest map[string]any, moved []string) {
	rest = object.Copy(whole)
	spec := object.Map(rest, c.path...)
	for list, covered := range c.covered {
		if len(covered) == 0 || spec[list] == nil {
			continue
		}
		kept := []any{}
		for i, container := range object.List(spec, list) {
			if covered[i] == nil {
				moved = append(moved, fmt.Sprintf("%s[%d]", list, len(kept)), fmt.Sprintf("%s[%d]", list, i))
				moved = append(moved, fmt.Sprintf("/%s/%d/", list, len(kept)), fmt.Sprintf("/%s/%d/", list, i))
				kept = append(kept, container)
			}
		}
		spec[list] = kept
	}
	return rest, moved
}
