// Package wire assembles Postern from a configuration.
//
// Start at table.go, which says what each mode serves. Its rows draw on four groups of parts, each
// with a file and a constructor: [Connections], [Operators], [Admission] and [Previews]. A part is
// built when it is first asked for, so a command pays only for what it uses.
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
	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/identity"
	"postern.dev/postern/policies"
)

// A Mode is how long a process lives, and so what it may keep running. Modes combine with |.
type Mode int

const (
	// Command runs one function and exits.
	Command Mode = 1 << iota
	// Server may hold watches and timers.
	Server
	// Lambda is frozen between calls, so it does everything within one.
	Lambda
)

// A Runtime is every group of parts of one process.
type Runtime struct {
	Process     *Process
	Connections *Connections
	Operators   *Operators
	Admission   *Admission
	Previews    *Previews

	authority builder[*identity.Authority]
}

// NewRuntime makes a runtime that has built nothing yet.
func NewRuntime(settings *config.Config, module Module, mode Mode, version string, log *slog.Logger) *Runtime {
	memory.Set(int64(settings.MemoryMiB) << 20)
	process := &Process{
		Config: settings, Mode: mode, Version: version, Log: log,
		Metrics: prometheus.NewRegistry(), Secrets: &secret.Resolver{}, Now: time.Now,
	}
	connections := newConnections(process)
	process.Secrets.ClusterSecret = connections.readSecret
	operators := newOperators(process, connections, module)
	admission := newAdmission(process, connections, operators)
	previews := newPreviews(process, connections, admission)
	return &Runtime{
		Process: process, Connections: connections, Operators: operators, Admission: admission, Previews: previews,
		authority: authorityOf(process, connections),
	}
}

// A Process is the settings and facilities that every part is built with.
type Process struct {
	Config  *config.Config
	Mode    Mode
	Version string
	Log     *slog.Logger
	Metrics *prometheus.Registry
	Secrets *secret.Resolver
	Now     func() time.Time
	// Notify, if set, gets the policies' notices in place of the log.
	Notify func(policies.Notices)
	// ConfigSources, if set, is where Config came from.
	ConfigSources *config.Sources

	// These are for `dev --sandbox`.
	sandboxed, readOnlyForges bool

	mu      sync.Mutex
	closers []func() error
}

// Close releases what the parts have opened, newest first.
func (p *Process) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()

	var failures []error
	for _, closer := range slices.Backward(p.closers) {
		failures = append(failures, closer())
	}
	p.closers = nil
	return errors.Join(failures...)
}

func (p *Process) onClose(closer func() error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closers = append(p.closers, closer)
}

// serves reports whether the configuration turns any of these functions on.
func (p *Process) serves(functions ...string) bool {
	turnedOn := func(name string) bool { return slices.Contains(p.Config.Functions, name) }
	return len(p.Config.Functions) == 0 || slices.ContainsFunc(functions, turnedOn)
}

// secretReader gives a function that reads a secret's current value, or nil if no secret is named.
func (p *Process) secretReader(ref secret.Ref) func(context.Context) (string, error) {
	if ref.IsZero() {
		return nil
	}
	return func(ctx context.Context) (string, error) { return p.Secrets.Value(ctx, ref) }
}

// firstSecret is the value that a client sends, of the several that a secret holds during a rotation. It is "" if no secret is named.
func (p *Process) firstSecret(ctx context.Context, ref secret.Ref) (string, error) {
	if ref.IsZero() {
		return "", nil
	}
	values, err := p.Secrets.Values(ctx, ref)
	if err != nil {
		return "", err
	}
	return values[0], nil
}
