package wire

import (
	"context"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/functions/tick"
	"postern.dev/postern/gateway"
)

// A Service is everything that one process serves. Each area adds its share.
type Service struct {
	Table functions.Table
	// Chores make up tick, and Diagnostics make up doctor. An area adds them
	// whenever the runtime Serves it, and they build what they need when they run.
	Chores      []functions.Chore
	Diagnostics []doctor.Check
	// Checks make up /healthz and /readyz.
	Checks []gateway.Check
	// Loops run under serve only, until the last call has been answered. One that fails ends the process.
	Loops []func(context.Context) error
	// Certificate is the gateway's when no files are configured.
	Certificate gateway.CertificateSource
	// AfterInvoke runs on Lambda before each reply, the last moment before the process is frozen.
	AfterInvoke []func(context.Context)

	wants func(functions ...string) bool
}

// Wants reports whether any of these functions belongs in the table.
func (s *Service) Wants(functions ...string) bool { return s.wants(functions...) }

// Add puts a function in the table, if it is wanted.
func (s *Service) Add(function functions.Function) {
	if s.Wants(function.Name) {
		s.Table = append(s.Table, function)
	}
}

// Service builds the named functions, or with no names all that are turned on.
func (r *Runtime) Service(ctx context.Context, only ...string) (*Service, error) {
	s := &Service{wants: r.Serves}
	if len(only) > 0 {
		s.wants = func(functions ...string) bool { return containsAny(only, functions) }
	}
	for _, add := range []func(context.Context, *Service) error{
		r.addConnections,
		r.addPolicy,
		r.addCapabilities,
		r.addEnvironments,
		r.addRuns,
		r.addForges,
		r.addConsole,
		r.addInstall,
	} {
		if err := add(ctx, s); err != nil {
			return nil, err
		}
	}
	s.Add(tick.New(s.Chores, r.Log))
	s.Add(doctor.New(s.Diagnostics, r.Log))
	return s, nil
}
