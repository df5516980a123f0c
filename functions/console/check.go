package console

import (
	"cmp"
	"context"
	"net/http"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
)

const (
	pastedFile       = "pasted"
	maxPastedObjects = 200
)

type checkPage struct {
	Text     string
	Problem  string
	Verdicts []report.Object
}

func (c *console) showCheck(_ context.Context, r *pageRequest) (functions.Response, error) {
	return c.render(r, http.StatusOK, "check", "Check", checkPage{})
}

// check shows a failure beside the text, so that nothing typed is lost.
func (c *console) check(ctx context.Context, r *pageRequest) (functions.Response, error) {
	text := r.form.Get("text")
	verdicts, err := c.judge(ctx, text)
	if err != nil {
		return c.render(r, functions.StatusOf(fault.KindOf(err)), "check", "Check", checkPage{Text: text, Problem: err.Error()})
	}
	return c.render(r, http.StatusOK, "check", "Check", checkPage{Text: text, Verdicts: verdicts})
}

func (c *console) judge(ctx context.Context, text string) ([]report.Object, error) {
	documents, err := document.Objects(pastedFile, []byte(text))
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return nil, fault.Invalid.Errorf("There is no object to judge.")
	case len(documents) > maxPastedObjects:
		return nil, fault.TooLarge.Errorf("This box takes %d objects at most; postern check takes more.", maxPastedObjects)
	}

	evaluator, err := c.options.Evaluator(ctx)
	if err != nil {
		return nil, err
	}
	objects := make([]map[string]any, len(documents))
	for i, pasted := range documents {
		objects[i] = pasted.Object().Object
	}
	results, err := evaluator.Check(ctx, objects, admission.CheckOptions{Templates: true})

	verdicts := make([]report.Object, len(results))
	for i, result := range results {
		object := documents[i].Object()
		name := cmp.Or(object.GetName(), object.GetGenerateName())
		verdicts[i] = report.Object{Kind: object.GetKind(), Name: name, Allowed: result.Allowed, Patch: result.Patch}
		for _, finding := range result.Findings {
			verdicts[i].Findings = append(verdicts[i].Findings, report.Finding{Finding: finding, Line: documents[i].LineOfField(finding.Field)})
		}
	}
	return verdicts, err
}
