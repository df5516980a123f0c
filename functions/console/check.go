package console

import (
	"cmp"
	"context"
	"net/http"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/admission"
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
	Verdicts []verdict
}

type verdict struct {
	Kind, Name string
	Allowed    bool
	Findings   []placedFinding
	Patch      []admission.Operation
}

type placedFinding struct {
	admission.Finding
	Line int
}

func (c *console) showCheck(_ context.Context, v *visit) (functions.Response, error) {
	return render(c, v, http.StatusOK, "check", "Check", checkPage{})
}

// check shows a failure beside the text, so that nothing typed is lost.
func (c *console) check(ctx context.Context, v *visit) (functions.Response, error) {
	page, status := checkPage{Text: v.form.Get("text")}, http.StatusOK
	var err error
	if page.Verdicts, err = c.judge(ctx, page.Text); err != nil {
		page.Problem, status = err.Error(), functions.StatusOf(fault.KindOf(err))
	}
	return render(c, v, status, "check", "Check", page)
}

func (c *console) judge(ctx context.Context, text string) ([]verdict, error) {
	documents, err := document.Objects(pastedFile, []byte(text))
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return nil, fault.Invalid.Errorf("There is no object to judge.")
	case len(documents) > maxPastedObjects:
		return nil, fault.TooLarge.Errorf("This box takes %d objects at most; postern check takes more.", maxPastedObjects)
	}
	evaluator, err := c.Evaluator(ctx)
	if err != nil {
		return nil, err
	}
	objects := make([]map[string]any, len(documents))
	for i, pasted := range documents {
		objects[i] = pasted.Object().Object
	}
	results, err := evaluator.Check(ctx, objects, admission.CheckOptions{Templates: true})
	verdicts := make([]verdict, len(results))
	for i, result := range results {
		object := documents[i].Object()
		verdicts[i] = verdict{Kind: object.GetKind(), Name: cmp.Or(object.GetName(), object.GetGenerateName()), Allowed: result.Allowed, Patch: result.Patch}
		for _, finding := range result.Findings {
			verdicts[i].Findings = append(verdicts[i].Findings, placedFinding{finding, documents[i].LineOfField(finding.Field)})
		}
	}
	return verdicts, err
}
