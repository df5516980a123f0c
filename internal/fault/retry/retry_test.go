package retry_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"postern.dev/postern/internal/fault/retry"
)

func TestOnConflictReturnsTheErrorOfTheFirstAttemptWithoutOne(t *testing.T) {
	refused := errors.New("refused")
	attempts := 0
	err := retry.OnConflict(t.Context(), func() (bool, error) {
		attempts++
		if attempts < 3 {
			return true, errors.New("conflict")
		}
		return false, refused
	})
	if !errors.Is(err, refused) || attempts != 3 {
		t.Errorf("got %v after %d attempts, want %v after 3", err, attempts, refused)
	}
}

func TestOnConflictEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		err := retry.OnConflict(ctx, func() (bool, error) { return true, nil })
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
	})
}

func TestTheReserveIsAQuarterOfTheTimeLeftAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for left, want := range map[time.Duration]time.Duration{time.Minute: 57 * time.Second, 4 * time.Second: 3 * time.Second} {
			outer, cancelOuter := context.WithTimeout(t.Context(), left)
			inner, cancelInner := retry.WithReserve(outer, 3*time.Second)
			if deadline, _ := inner.Deadline(); time.Until(deadline) != want {
				t.Errorf("of %s, %s are for work, want %s", left, time.Until(deadline), want)
			}
			cancelInner()
			cancelOuter()
		}
	})
}

func TestTheReserveAddsNoDeadline(t *testing.T) {
	ctx, cancel := retry.WithReserve(t.Context(), time.Second)
	defer cancel()

	if deadline, bounded := ctx.Deadline(); bounded {
		t.Errorf("the context ends at %s", deadline)
	}
}

func TestAfterReadsWholeSeconds(t *testing.T) {
	cases := []struct {
		header string
		want   time.Duration
		ok     bool
	}{
		{"0", 0, true},
		{"90", 90 * time.Second, true},
		{"", 0, false},
		{"-1", 0, false},
		{"1.5", 0, false},
		{"99999999999", 0, false},
		{"Fri, 01 Jan 2027 00:00:00 GMT", 0, false},
	}
	for _, c := range cases {
		if got, ok := retry.After(http.Header{"Retry-After": {c.header}}); got != c.want || ok != c.ok {
			t.Errorf("%q gives %s, %t; want %s, %t", c.header, got, ok, c.want, c.ok)
		}
	}
}
