package wire

import "testing"

func TestASmallHeapGrowsByTheHeadroomAndALargeOneNearlyDoubles(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	for live, want := range map[int64]int{0: 150, 4 * mib: 150, 12 * mib: 50, 500 * mib: 98} {
		if got := gcPercent(live, 6*mib); got != want {
			t.Errorf("with %d MiB live, the heap may grow by %d%%, want %d%%", live/mib, got, want)
		}
	}
}
