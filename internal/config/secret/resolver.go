package secret

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"postern.dev/postern/internal/document/charset"
	"postern.dev/postern/internal/fault"
)

const (
	fileMaxAge   = 5 * time.Second
	remoteMaxAge = time.Minute
	// A source that fails keeps its last value in use for this long.
	outageGrace = 15 * time.Minute
	retryPause  = 5 * time.Second
)

// A Resolver reads secrets and keeps them briefly, so that a rotation needs no
// restart. Its zero value is ready for concurrent use.
type Resolver struct {
	// Now defaults to time.Now.
	Now func() time.Time
	// ClusterSecret reads the data of a Secret in the default cluster.
	ClusterSecret func(ctx context.Context, namespace, name string) (map[string][]byte, error)

	mu      sync.Mutex
	held    map[Ref]reading
	reading singleflight.Group
	aws     secretsManager
}

type reading struct {
	current, previous string
	readAt, expiry    time.Time
}

// Value gives the whole secret, without the white space around it.
func (r *Resolver) Value(ctx context.Context, ref Ref) (string, error) {
	read, err := r.get(ctx, ref)
	return read.current, err
}

// Values gives every value that a caller may present, the newest first: each
// line of the secret, and in Secrets Manager those of its previous version.
// That overlap is how a token is rotated without a failed call.
func (r *Resolver) Values(ctx context.Context, ref Ref) ([]string, error) {
	read, err := r.get(ctx, ref)
	var values []string
	for line := range strings.Lines(read.current + "\n" + read.previous) {
		line = strings.TrimSpace(line)
		if line != "" {
			values = append(values, line)
		}
	}
	return values, err
}

func (r *Resolver) get(ctx context.Context, ref Ref) (reading, error) {
	now := time.Now()
	if r.Now != nil {
		now = r.Now()
	}
	r.mu.Lock()
	last := r.held[ref]
	r.mu.Unlock()
	if now.Before(last.expiry) {
		return last, nil
	}
	refresh := func() (any, error) { return nil, r.refresh(ctx, ref, last, now) }
	if ref.Cluster != "" && now.Sub(last.readAt) < outageGrace {
		// No review may wait for a slow apiserver just to be let in.
		r.reading.DoChan(ref.String(), refresh)
		return last, nil
	}
	_, err, _ := r.reading.Do(ref.String(), refresh)
	if err != nil {
		return reading{}, fault.Unavailable.Errorf("secret %s: %w", ref, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.held[ref], nil
}

func (r *Resolver) refresh(ctx context.Context, ref Ref, last reading, now time.Time) error {
	read, err := r.read(ctx, ref, now)
	if err == nil {
		err = errors.Join(clean(&read.current), clean(&read.previous))
	}
	if err == nil && read.current == "" {
		err = errors.New("it is empty or not set")
	}
	if err != nil {
		// Only an outage of a remote source keeps the last value in use: removing a file or a secret must revoke it.
		outage := errors.Is(err, errOutage) || errors.Is(err, errClusterOutage)
		if !outage || now.Sub(last.readAt) > outageGrace {
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(r.held, ref)
			return err
		}
		read = last
		read.expiry = now.Add(retryPause)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held == nil {
		r.held = map[Ref]reading{}
	}
	r.held[ref] = read
	return nil
}

func (r *Resolver) read(ctx context.Context, ref Ref, now time.Time) (reading, error) {
	switch {
	case ref.Env != "":
		return reading{current: os.Getenv(ref.Env), readAt: now, expiry: now.Add(fileMaxAge)}, nil
	case ref.File != "":
		text, err := os.ReadFile(ref.File)
		return reading{current: string(text), readAt: now, expiry: now.Add(fileMaxAge)}, err
	case ref.SecretsManager != "":
		current, previous, err := r.aws.read(ctx, ref.SecretsManager)
		return reading{current: current, previous: previous, readAt: now, expiry: now.Add(remoteMaxAge)}, err
	case ref.Cluster != "":
		current, err := r.readFromCluster(ctx, ref.Cluster)
		return reading{current: current, readAt: now, expiry: now.Add(fileMaxAge)}, err
	}
	return reading{}, fmt.Errorf("none is configured: %w", errNotAReference)
}

// clean makes a secret text, however the file that it came from was saved, and drops the white space around it.
func clean(secret *string) error {
	text, err := charset.Decode([]byte(*secret))
	*secret = strings.TrimSpace(string(text))
	return err
}
