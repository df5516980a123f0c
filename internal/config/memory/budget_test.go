package memory

import (
	"testing"
	"testing/synctest"

	"postern.dev/postern/internal/fault"
)

func TestACallLargerThanTheBudgetRunsAloneButBesideSmallOnes(t *testing.T) {
	budget := NewBudget(100, 10)
	huge, small, medium := budget.Lease(), budget.Lease(), budget.Lease()
	if !huge.TryGrow(500) || !small.TryGrow(10) || medium.TryGrow(11) {
		t.Fatal("want room for the huge call and the small one, and none for the third")
	}
	huge.Release()
	if !medium.TryGrow(11) || huge.TryGrow(500) {
		t.Error("want room for the third call, and then none for a huge one")
	}
}

func TestTwoCallsThatBothNeedMoreDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(100, 0)
		older, younger := budget.Lease(), budget.Lease()
		older.TryGrow(50)
		younger.TryGrow(50)
		grown := make(chan error)
		go func() { grown <- older.Grow(t.Context(), 10) }()
		synctest.Wait()

		if err := younger.Grow(t.Context(), 10); fault.KindOf(err) != fault.Overloaded {
			t.Errorf("the younger got %v", err)
		}
		younger.Release()
		if err := <-grown; err != nil {
			t.Errorf("the older got %v", err)
		}
	})
}
