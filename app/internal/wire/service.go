package wire

import (
	"context"
	"crypto/tls"
	"net"
	"slices"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/functions/tick"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/identity"
	"postern.dev/postern/internal/runner"
	"postern.dev/postern/internal/state"
)

// A Service is the rows of the table that one process serves, built.
type Service struct {
	process    *Process
	authority  builder[*identity.Authority]
	hasCluster bool
	functions  functions.Table
	workers    []worker
}

// A worker is what a gateway does besides answering calls. Every field is optional.
type worker struct {
	// run is for a server, and lasts until the last call has been answered. If it fails, the process ends.
	run func(context.Context) error
	// whileListening is for a server too, and lasts until the server is told to stop. Its TLS configuration is nil for plain HTTP.
	whileListening func(context.Context, net.Addr, *tls.Config)
	// afterInvoke is for Lambda, and runs before each reply, the last moment before the process is frozen.
	afterInvoke func(context.Context)
	// health joins /healthz and /readyz.
	health []gateway.Check
	// certificate is the gateway's, when no files are configured.
	certificate gateway.CertificateSource
}

// advisory is a health check that is shown, and fails no probe.
func advisory(name string, lastErr func() error) []gateway.Check {
	return []gateway.Check{{Name: name, Severity: gateway.Advisory, Run: func(context.Context) error { return lastErr() }}}
}

// A task is the work of a [tick.Task], which takes its name from its row.
type task = func(context.Context) ([]state.Action, error)

// taskOf makes a task of a part's method.
func taskOf[T any](part builder[T], method func(T, context.Context) ([]state.Action, error)) builder[task] {
	return from(part, func(built T) task {
		return func(ctx context.Context) ([]state.Action, error) { return method(built, ctx) }
	})
}

// Service builds the named functions, or with no names all that the configuration turns on.
func (r *Runtime) Service(ctx context.Context, only ...string) (*Service, error) {
	home, err := r.Connections.home(ctx)
	if err != nil {
		return nil, err
	}
	module, err := r.Operators.declared(ctx)
	if err != nil {
		return nil, err
	}

	table := r.table(home, module)
	table.functions = append(table.functions,
		row[functions.Function]{"tick", anyMode, always, tickOf(r.Process, table.tasks)},
		row[functions.Function]{"doctor", anyMode, always, doctorOf(r.Process, table.checks)})
	wanted := slices.DeleteFunc(table.functions, func(function row[functions.Function]) bool {
		if len(only) > 0 {
			return !slices.Contains(only, function.name)
		}
		return !r.Process.serves(function.name)
	})

	service := &Service{process: r.Process, authority: r.authority, hasCluster: home.found}
	if service.workers, err = buildRows(ctx, r.Process.Mode, table.workers); err != nil {
		return nil, err
	}
	if service.functions, err = buildRows(ctx, r.Process.Mode, wanted); err != nil {
		return nil, err
	}
	return service, nil
}

func tickOf(process *Process, rows []row[task]) builder[functions.Function] {
	return func(ctx context.Context) (functions.Function, error) {
		var tasks []tick.Task
		for _, row := range rowsOf(process.Mode, rows) {
			run, err := row.build(ctx)
			if err != nil {
				return functions.Function{}, err
			}
			tasks = append(tasks, tick.Task{Name: row.name, Run: run})
		}
		return tick.New(tasks, process.Log), nil
	}
}

func doctorOf(process *Process, rows []row[[]doctor.Check]) builder[functions.Function] {
	return func(ctx context.Context) (functions.Function, error) {
		checks, err := buildRows(ctx, process.Mode, rows)
		return doctor.New(slices.Concat(checks...), process.Log), err
	}
}

// rowsOf picks the rows that are enabled in a mode.
func rowsOf[T any](mode Mode, rows []row[T]) []row[T] {
	return slices.DeleteFunc(slices.Clone(rows), func(r row[T]) bool { return r.modes&mode == 0 || !r.enabled })
}

func buildRows[T any](ctx context.Context, mode Mode, rows []row[T]) ([]T, error) {
	var parts []T
	for _, row := range rowsOf(mode, rows) {
		part, err := row.build(ctx)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// reapRuns is the task that removes abandoned runs.
func reapRuns(pool runner.Pool) task {
	return func(ctx context.Context) (actions []state.Action, err error) {
		err = pool.Reap(ctx, func(run string, err error) { actions = append(actions, state.NewAction(run, "reaped", err)) })
		return actions, err
	}
}
