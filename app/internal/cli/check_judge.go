package cli

import (
	"context"
	"runtime"
	"sync"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/report"
)

// judgeEach judges on every core, and hands on the verdicts in the objects' order.
func judgeEach(
	ctx context.Context, evaluator *admission.Evaluator, objects manifests, options admission.CheckOptions, add func(report.Object) error,
) error {
	batch := evaluator.NewBatch(ctx, objects, options)
	workers, check := 1, batch.Check
	if cores := runtime.GOMAXPROCS(0); cores > 1 && len(objects) > fewObjects && !batch.RunsGo() {
		workers, check = cores, againAloneAtLimit(batch.Check)
	}
	judge := func(ctx context.Context, i int) (report.Object, error) {
		verdict, err := check(ctx, i)
		if err != nil {
			return report.Object{}, err
		}
		return report.Describe(verdict, objects[i].origin, evaluator.IgnoredNamespaces())
	}
	return inOrder(ctx, len(objects), workers, judge, add)
}

type checkFunc = func(ctx context.Context, i int) (admission.Checked, error)

// againAloneAtLimit keeps verdicts the same on any number of cores. A policy's limits are on the clock and on the whole heap,
// so one that is stopped beside others may have been stopped for what they used.
func againAloneAtLimit(check checkFunc) checkFunc {
	var process sync.RWMutex
	holding := func(ctx context.Context, i int, lock sync.Locker) (admission.Checked, error) {
		lock.Lock()
		defer lock.Unlock()
		return check(ctx, i)
	}
	return func(ctx context.Context, i int) (admission.Checked, error) {
		verdict, err := holding(ctx, i, process.RLocker())
		if verdict.AtLimit {
			return holding(ctx, i, &process)
		}
		return verdict, err
	}
}
