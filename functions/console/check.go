package console

import (
	"context"
	"net/http"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/typecheck"
	"postern.dev/postern/plan"
	"postern.dev/postern/policies"
)

const (
	pastedFile       = "pasted"
	maxPastedObjects = 200
	// maxExplained keeps a long paste quick, and its page small.
	maxExplained = 10
)

type checkPage struct {
	Text       string
	Problem    string
	Warnings   []string
	Unenforced policies.Notices
	Verdicts   []report.Object
}

func (c *console) showCheck(_ context.Context, r *pageRequest) (functions.Response, error) {
	return c.render(r, http.StatusOK, "check", "Check", checkPage{})
}

// check shows a failure beside the text, so that nothing typed is lost.
func (c *console) check(ctx context.Context, r *pageRequest) (functions.Response, error) {
	page := checkPage{Text: r.form.Get("text")}
	status := http.StatusOK
	if err := c.judge(ctx, &page); err != nil {
		status, page.Problem = functions.StatusOf(fault.KindOf(err)), err.Error()
	}
	return c.render(r, status, "check", "Check", page)
}

// judge reads and refuses objects as postern check does.
func (c *console) judge(ctx context.Context, page *checkPage) error {
	objects, err := readPasted(page.Text)
	if err != nil {
		return err
	}
	if page.Warnings, err = typecheck.Manifests(objects); err != nil {
		return err
	}

	evaluator, err := c.options.Evaluator(ctx)
	if err != nil {
		return err
	}
	page.Unenforced = evaluator.Policies(ctx).Notices.Unenforced()
	contents := make([]map[string]any, len(objects))
	for i, object := range objects {
		contents[i] = object.Content
	}
	options := admission.CheckOptions{Templates: true}
	if len(objects) <= maxExplained {
		options.Explain = &admission.ExplainOptions{}
	}
	results, err := evaluator.Check(ctx, contents, options)
	if err != nil {
		return err
	}

	for i, result := range results {
		verdict, err := report.Describe(result, objects[i].Origin, evaluator.IgnoredNamespaces())
		if err != nil {
			return err
		}
		page.Verdicts = append(page.Verdicts, verdict)
	}
	return nil
}

func readPasted(text string) ([]plan.Object, error) {
	documents, err := document.Objects(pastedFile, []byte(text))
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return nil, fault.Invalid.Errorf("There is no object to judge.")
	case len(documents) > maxPastedObjects:
		return nil, fault.TooLarge.Errorf("This box takes %d objects at most; postern check takes more.", maxPastedObjects)
	}

	objects := make([]plan.Object, len(documents))
	for i, doc := range documents {
		objects[i] = plan.Object{Content: doc.Object().Object, Origin: plan.Origin{File: doc.File, Line: doc.Line, FieldLine: doc.LineOfField}}
	}
	return objects, nil
}
