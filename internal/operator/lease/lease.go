// Package lease chooses one process among many by a Kubernetes Lease.
//
// A lease only saves work: a holder that was frozen can wake and finish a write
// before it notices, so what it guards must survive being done twice. Start at [Lease.Try].
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
)

const (
	releaseTimeout      = 2 * time.Second
	attemptsPerDuration = 6
)

// ErrHeld means that another holds the lease.
var ErrHeld = errors.New("another process holds the lease")

// A Lease lives in a module's store namespace, so that its holder needs no rights near the records.
type Lease struct {
	Client *kubeclient.Client
	Module naming.Module
	Name   string
	// Duration is how long a silent holder keeps the lease. A holder that cannot
	// renew stops after two thirds of it; the rest allows for clocks that differ.
	Duration time.Duration
	Log      *slog.Logger
}

// Lead runs work whenever it can get the lease, until ctx ends. It calls observe
// after each attempt, with the error if the cluster failed it.
func (l Lease) Lead(ctx context.Context, work func(context.Context), observe func(error)) {
	for ctx.Err() == nil {
		err := l.Try(ctx, func(ctx context.Context) {
			observe(nil)
			l.Log.InfoContext(ctx, "lease acquired", "lease", l.Name)
			work(ctx)
			l.Log.InfoContext(ctx, "lease given up", "lease", l.Name, "cause", context.Cause(ctx))
		})
		if errors.Is(err, ErrHeld) || ctx.Err() != nil {
			err = nil
		}
		observe(err)
		if err != nil {
			l.Log.WarnContext(ctx, "lease not acquired, retrying", "error", err)
		}
		_ = retry.Pause(ctx, l.Duration/attemptsPerDuration) // the loop checks ctx
	}
}

// Try runs work under the lease and then releases it, or returns [ErrHeld]. The
// context that work gets ends if the lease is lost.
func (l Lease) Try(ctx context.Context, work func(context.Context)) error {
	host, _ := os.Hostname() // only for people to read
	holder := host + "_" + rand.Text()
	began := time.Now()
	if err := l.claim(ctx, holder); err != nil {
		return err
	}

	held, lose := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { lose(l.renew(held, holder, began)) })
	defer func() {
		lose(nil)
		renewing.Wait()
		l.release(ctx, holder)
	}()
	work(held)
	return nil
}

// renew returns when ctx ends, or with the reason why the lease is lost.
func (l Lease) renew(ctx context.Context, holder string, renewed time.Time) error {
	for ctx.Err() == nil {
		term, cancel := context.WithDeadline(ctx, renewed.Add(l.Duration*2/3))
		_ = retry.Pause(term, l.Duration/attemptsPerDuration) // if the deadline passes, the claim below fails
		began := time.Now()
		err := l.claim(term, holder)
		over := term.Err() != nil
		cancel()
		switch {
		case err == nil:
			renewed = began
		case over || errors.Is(err, ErrHeld):
			return err
		}
	}
	return nil
}

// claim takes the lease if it is free or has run out, or renews it.
func (l Lease) claim(ctx context.Context, holder string) error {
	ctx, cancel := context.WithTimeout(ctx, l.Duration*2/3)
	defer cancel()
	now := metav1.NowMicro()
	lease, err := l.leases().Get(ctx, l.Name)
	if apierrors.IsNotFound(err) {
		meta := metav1.ObjectMeta{Namespace: l.Module.StoreNamespace(), Name: l.Name, Labels: l.Module.Labels()}
		lease = &coordinationv1.Lease{ObjectMeta: meta}
	} else if err != nil {
		return fmt.Errorf("read Lease %s: %w", l.Name, err)
	}

	spec := &lease.Spec
	if current := ptr.Deref(spec.HolderIdentity, ""); current != holder {
		duration := time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second
		if current != "" && spec.RenewTime != nil && now.Sub(spec.RenewTime.Time) < duration {
			return ErrHeld
		}
		spec.HolderIdentity = &holder
		spec.AcquireTime = &now
		spec.LeaseTransitions = new(ptr.Deref(spec.LeaseTransitions, 0) + 1)
	}
	spec.RenewTime = &now
	spec.LeaseDurationSeconds = new(int32(math.Ceil(l.Duration.Seconds())))

	if lease.ResourceVersion == "" {
		_, err = state.CreateIn(ctx, l.Client, l.Module, l.leases(), lease)
	} else {
		_, err = l.leases().Update(ctx, lease)
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return ErrHeld
	case err != nil:
		return fmt.Errorf("write Lease %s: %w", l.Name, err)
	}
	return nil
}

// release lets the next holder start at once. If it fails, the lease runs out by itself.
func (l Lease) release(ctx context.Context, holder string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	lease, err := l.leases().Get(ctx, l.Name)
	if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == holder {
		lease.Spec.HolderIdentity = nil
		_, _ = l.leases().Update(ctx, lease)
	}
}

func (l Lease) leases() kubeclient.Collection[*coordinationv1.Lease] {
	return kubeclient.For[*coordinationv1.Lease](l.Client, kubeclient.Leases).In(l.Module.StoreNamespace())
}
