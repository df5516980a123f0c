package audit

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/kubeclient"
)

// maxFailures is how many ticks in a row may fail at one step before the audit notes that and goes on.
const maxFailures = 3

// A turn is one tick's work on a round.
type turn struct {
	*round
	auditor *Auditor
	scan    Scan
	cluster *inventory.Live
	reports *reports
}

func (a *Auditor) newTurn(ctx context.Context, r *round) (*turn, error) {
	reports, err := a.findReports(ctx)
	return &turn{
		round: r, auditor: a, reports: reports,
		scan:    Scan{Kube: a.Kube, Evaluator: a.Evaluator, SkipOwned: a.SkipOwned},
		cluster: &inventory.Live{Kube: a.Kube, MaxAge: inventoryAge},
	}, err
}

func (t *turn) judgePages(ctx context.Context) error {
	for pages := 0; t.Next < len(t.Resources); pages++ {
		resource := t.Resources[t.Next]
		err := t.judgePage(ctx, resource)
		switch {
		case err == nil:
			t.Failures = 0
		case ctx.Err() != nil && pages == 0 && t.PageSize > 1:
			t.shrinkPages() // or a page that outlasts a tick would be begun for ever
			return err
		case ctx.Err() != nil && pages > 0, !t.givesUp(err):
			return fmt.Errorf("%s: %w", groupResource(resource), err)
		default:
			t.note(fmt.Sprintf("%s: %v", groupResource(resource), err))
			t.Next, t.Continue = t.Next+1, ""
		}
	}
	return nil
}

// givesUp counts a failure. A missing right will not be there at the next tick either.
func (t *turn) givesUp(err error) bool {
	t.Failures++
	if t.Failures < maxFailures && !apierrors.IsForbidden(err) {
		return false
	}
	t.Failures = 0
	return true
}

// judgePage counts a page and moves past it only once all of it is done, so a page that is cut short is simply repeated.
func (t *turn) judgePage(ctx context.Context, resource kubeclient.Resource) error {
	collection := kubeclient.For[*unstructured.Unstructured](t.auditor.Kube, resource)
	page, err := listPage(ctx, collection, kubeclient.ListOptions{Limit: t.PageSize, Continue: t.Continue})
	if err != nil {
		return err
	}
	judged, err := t.scan.judge(ctx, resource, page.Items, t.cluster)
	if err != nil {
		return err
	}
	refused, err := t.reports.update(ctx, resource, page.Items, judged)
	if err != nil {
		return err
	}

	t.note(refused...)
	for _, object := range judged {
		t.count(object)
	}
	if t.Continue = page.Continue; t.Continue == "" {
		t.Next++
	}
	return nil
}

func (t *turn) count(object report.Object) {
	t.Objects++
	if len(object.Findings) > 0 {
		t.Violating++
	}
	for _, finding := range object.Findings {
		t.countsOf(finding.Policy, finding.Constraint).add(finding.Finding)
		t.countIn(object.Namespace, finding.Policy)
		t.addViolation(object, finding.Finding)
	}
	for _, excuse := range object.Excused {
		t.countsNamed(excuse.Policy).Excused++
	}
}

// publish writes what is known only at the end of a round.
func (t *turn) publish(ctx context.Context) error {
	if t.auditor.Evaluator.Shadow() {
		return nil
	}
	if t.auditor.Evaluator.Policies(ctx).ReadOnly {
		t.Constraints = nil
	}
	for len(t.Constraints) > 0 {
		if err := t.unlessGivenUp(ctx, t.Constraints[0].write(ctx, t.auditor.Kube, t.Started)); err != nil {
			return err
		}
		t.Constraints = t.Constraints[1:]
	}
	if t.KeepReports {
		return nil
	}
	return t.unlessGivenUp(ctx, t.reports.sweep(ctx, t.Resources))
}

// unlessGivenUp passes an error on for the next tick to try again, until it is time to note it and go on.
func (t *turn) unlessGivenUp(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || !t.givesUp(err) {
		return err
	}
	t.note(err.Error())
	return nil
}
