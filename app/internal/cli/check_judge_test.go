package cli

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault/must"
)

func TestAnObjectThatReachesALimitBesideOthersIsJudgedAgainAlone(t *testing.T) {
	t.Parallel()
	var running atomic.Int32
	var tries [200]int
	check := func(_ context.Context, i int) (admission.Checked, error) {
		defer running.Add(-1)
		running.Add(1)
		runtime.Gosched()
		tries[i]++
		return admission.Checked{AtLimit: i%3 == 0 && (tries[i] == 1 || running.Load() > 1)}, nil
	}

	used := 0
	must.Succeed(t, inOrder(t.Context(), len(tries), 4, againAloneAtLimit(check), func(verdict admission.Checked) error {
		if want := map[bool]int{true: 2, false: 1}[used%3 == 0]; verdict.AtLimit || tries[used] != want {
			t.Errorf("object %d: at a limit is %t after %d tries", used, verdict.AtLimit, tries[used])
		}
		used++
		return nil
	}))
}

func TestAnyNumberOfWorkersStopsAtTheFirstErrorInOrder(t *testing.T) {
	t.Parallel()
	first := errors.New("first")
	produce := func(_ context.Context, i int) (int, error) {
		return i, map[int]error{150: first, 170: errors.New("second")}[i]
	}
	for _, workers := range []int{1, 2, 64} {
		var used []int
		err := inOrder(t.Context(), 300, workers, produce, func(i int) error {
			used = append(used, i)
			return nil
		})
		if !errors.Is(err, first) || len(used) != 150 || !slices.IsSorted(used) {
			t.Errorf("%d workers: got %v after %v", workers, err, used)
		}
	}
}
