package record

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

// ErrLocked is what [Locks.Try] returns while another holds the lock.
var ErrLocked = fault.Overloaded.Wrap(errors.New("another call holds the lock"))

// lockReleaseTime bounds a release, which goes on when the caller's context has ended.
const lockReleaseTime = 2 * time.Second

type lease struct {
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
}

// Locks are leases kept as records. A holder that is frozen past its time can
// still finish a write that it had begun, so what a lock guards must survive that.
type Locks struct {
	leases *Store[lease]
}

// NewLocks gives the module's locks.
func NewLocks(client *kubeclient.Client, module naming.Module) *Locks {
	return &Locks{leases: NewStore(client, module, Kind[lease]{Name: "lock", Format: 1})}
}

// Try runs work while it holds the named lock, or returns [ErrLocked].
// The context that work gets ends when the lease does.
func (l *Locks) Try(ctx context.Context, name string, duration time.Duration, work func(context.Context) error) error {
	holder := rand.Text()
	held, err := l.leases.Update(ctx, name, func(lock *Record[lease]) error {
		if lock.Value.Holder != holder && time.Now().Before(lock.Value.Until) {
			return ErrLocked
		}
		lock.Value = lease{Holder: holder, Until: time.Now().Add(duration)}
		return nil
	})
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lockReleaseTime)
		defer cancel()
		_ = l.leases.Delete(ctx, held) // a lock that stays behind runs out by itself
	}()

	leased, cancel := context.WithDeadline(ctx, held.Value.Until)
	defer cancel()
	return work(leased)
}

// Hold is [Locks.Try], but waits for the lock, and returns [ErrLocked] only once ctx has ended.
func (l *Locks) Hold(ctx context.Context, name string, duration time.Duration, work func(context.Context) error) (err error) {
	_ = retry.OnConflict(ctx, func() (bool, error) { // Try's error is more useful than the context's
		entered := false
		err = l.Try(ctx, name, duration, func(ctx context.Context) error {
			entered = true
			return work(ctx)
		})
		return !entered && errors.Is(err, ErrLocked), nil
	})
	return err
}
