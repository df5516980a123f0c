package forge

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// GitHub asks for a minute when it names no time.
	defaultPause = time.Minute
	// No limit's window is longer, so a wrong header cannot stop a forge for good.
	maxPause = time.Hour
)

// A pause is a forge's request to be left alone.
type pause struct {
	mu    sync.Mutex
	until time.Time
}

func (p *pause) check(now time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Before(p.until) {
		return &rateLimitError{until: p.until}
	}
	return nil
}

// heed starts the pause if a refusal is a rate limit, and returns the error to report.
func (p *pause) heed(refused *refusedError, header http.Header, now time.Time) error {
	wait, limited := askedWait(refused, header, now)
	if !limited {
		return refused
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.until = now.Add(min(max(wait, time.Second), maxPause))
	return &rateLimitError{until: p.until}
}

// askedWait tells a rate limit from a missing permission: GitHub answers both with 403.
func askedWait(refused *refusedError, header http.Header, now time.Time) (wait time.Duration, limited bool) {
	if seconds, err := strconv.ParseInt(header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if refused.status != http.StatusForbidden && refused.status != http.StatusTooManyRequests {
		return 0, false
	}
	either := func(name string) string { return cmp.Or(header.Get("X-"+name), header.Get(name)) }
	if reset, err := strconv.ParseInt(either("RateLimit-Reset"), 10, 64); err == nil && either("RateLimit-Remaining") == "0" {
		return time.Unix(reset, 0).Sub(now), true
	}
	return defaultPause, refused.status == http.StatusTooManyRequests || strings.Contains(refused.message, "rate limit")
}

// An allowance keeps this process below a limit that the forge does not announce.
type allowance struct {
	calls int
	per   time.Duration

	mu    sync.Mutex
	spent []time.Time
}

func (a *allowance) spend(now time.Time) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.spent = slices.DeleteFunc(a.spent, func(then time.Time) bool { return now.Sub(then) >= a.per })
	if len(a.spent) >= a.calls {
		return &rateLimitError{until: a.spent[0].Add(a.per)}
	}
	a.spent = append(a.spent, now)
	return nil
}
