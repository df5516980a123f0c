// Package wire assembles the function table, and the parts that its functions
// share, from a configuration. Each area of Postern has a file here.
package wire

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/state/cache"
)

// A Mode is how long a process lives, and so what it may keep running.
type Mode int

const (
	// Command runs one function and exits.
	Command Mode = iota
	// Server may hold watches and timers.
	Server
	// Lambda is frozen between calls, so it does everything within one.
	Lambda
)

// A Runtime builds each shared part once, when it is first needed, so that a
// process pays only for the functions that it serves.
type Runtime struct {
	Config  *config.Config
	Module  Module
	Mode    Mode
	Version string
	Log     *slog.Logger
	Metrics *prometheus.Registry
	Secrets *secret.Resolver
	Now     func() time.Time

	cluster lazy[cluster]
	cache   lazy[*cache.Cache]
	policyParts
	capabilityParts
	environmentParts
	forgeParts

	mu      sync.Mutex
	closers []func() error
}

// NewRuntime makes a runtime that has built nothing yet.
func NewRuntime(settings *config.Config, module Module, mode Mode, version string, log *slog.Logger) *Runtime {
	return &Runtime{
		Config: settings, Module: module, Mode: mode, Version: version, Log: log,
		Metrics: prometheus.NewRegistry(), Secrets: &secret.Resolver{}, Now: time.Now,
	}
}

// Serves reports whether the configuration turns any of these functions on.
func (r *Runtime) Serves(functions ...string) bool {
	return len(r.Config.Functions) == 0 || containsAny(r.Config.Functions, functions)
}

// Close releases what the runtime has opened, newest first.
func (r *Runtime) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var failures []error
	for _, closer := range slices.Backward(r.closers) {
		failures = append(failures, closer())
	}
	r.closers = nil
	return errors.Join(failures...)
}

func (r *Runtime) onClose(closer func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closers = append(r.closers, closer)
}

// A lazy value is built on first use. A failure is not kept, so the next use tries again.
type lazy[T any] struct {
	mu    sync.Mutex
	built bool
	value T
}

func (l *lazy[T]) get(ctx context.Context, build func(context.Context) (T, error)) (T, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.built {
		value, err := build(ctx)
		if err != nil {
			return value, err
		}
		l.value, l.built = value, true
	}
	return l.value, nil
}

func containsAny(list, wanted []string) bool {
	return slices.ContainsFunc(wanted, func(name string) bool { return slices.Contains(list, name) })
}
