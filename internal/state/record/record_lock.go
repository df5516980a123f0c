package record

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
)

// ErrLocked is what [Locks.Try] returns while another holds the lock.
var ErrLocked = fault.Overloaded.Wrap(errors.New("another call holds the lock"))

// lockReleaseTime bounds a release, which goes on when the caller's context has ended.
const lockReleaseTime = 2 * time.Second

type lockLease struct {
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
}

// Locks are leases kept as records. A holder that is frozen past its time can
// still finish a write that it had begun, so what a lock guards must survive that.
type Locks struct {
	leases *Store[lockLease]
}

// NewLocks gives the module's locks.
func NewLocks(client *kubeclient.Client, name naming.Module) *Locks {
	return &Locks{leases: NewStore(client, name, Kind[lockLease]{Name: "lock", Format: 1})}
}

// Try runs work while it holds the named lock, or returns [ErrLocked].
// The context that work gets ends when the lease does.
func (l *Locks) Try(ctx context.Context, name string, lease time.Duration, work func(context.Context) error) error {
	holder := rand.Text()
	held, err := l.leases.Update(ctx, name, func(lock *Record[lockLease]) error {
		if lock.Value.Holder != holder && time.Now().Before(lock.Value.Until) {
			return ErrLocked
		}
		lock.Value = lockLease{Holder: holder, Until: time.Now().Add(lease)}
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

// Hold is [Locks.Try], but waits for the lock until ctx ends.
func (l *Locks) Hold(ctx context.Context, name string, lease time.Duration, work func(context.Context) error) error {
	for attempt := 2; ; attempt++ {
		entered := false
		err := l.Try(ctx, name, lease, func(ctx context.Context) error {
			entered = true
			return work(ctx)
		})
		if entered || !errors.Is(err, ErrLocked) || state.Backoff(ctx, attempt) != nil {
			return err
		}
	}
}
