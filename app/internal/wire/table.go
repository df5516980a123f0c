package wire

import (
	"postern.dev/postern/functions"
	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/functions/events"
	"postern.dev/postern/functions/monitor"
	"postern.dev/postern/functions/mutate"
	"postern.dev/postern/functions/provision"
	"postern.dev/postern/functions/runs"
	"postern.dev/postern/functions/teardown"
	"postern.dev/postern/functions/validate"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/runner"
)

// A table is all that Postern can serve. The order of its rows is the order of every listing and report.
type table struct {
	// workers run beside the calls of a gateway.
	workers []row[worker]
	// functions have routes. Each is built if it is wanted by its name, as are tick and doctor.
	functions []row[functions.Function]
	// tasks make up tick, and checks make up doctor.
	tasks  []row[task]
	checks []row[[]doctor.Check]
}

// A row is built only in its modes, and only if it is enabled.
type row[T any] struct {
	name    string
	modes   Mode
	enabled bool
	build   builder[T]
}

const (
	anyMode = Command | Server | Lambda
	always  = true
)

// table says what each mode serves. It builds no part.
func (r *Runtime) table(home cluster, module *operator.Module) table {
	process, connections, operators, admission, previews := r.Process, r.Connections, r.Operators, r.Admission, r.Previews
	settings := process.Config
	pool := runner.Pool{Client: home.client, Module: settings.Name, Runners: settings.Runners, Now: process.Now}

	var (
		admits = process.serves("mutate", "validate")
		audits = process.serves("audit") && settings.Audit.Interval.Duration > 0
		judges = admits || audits || process.serves("provision", "events") // a preview is judged before it is written
		writes = process.serves("provision", "teardown", "events")

		watches  = !module.Empty() && process.serves("watch")
		operates = watches || !module.Empty() && admits

		hasRunners = process.serves("runs") && len(settings.Runners) > 0
		hasForges  = process.serves("events") && len(settings.Forges) > 0
		// A gateway with no cluster serves admission alone. A command must instead say that there is none.
		usesCluster = home.found || process.Mode == Command
	)

	return table{
		workers: []row[worker]{
			{"redis", Server | Lambda, home.cache != nil, given(redisWorker(home.cache))},
			{"memory limit", Server | Lambda, always, memoryWorker(process.serves("provision", "events"))},
			{"garbage collector", Server | Lambda, admits, admission.gcWorker},
			{"policies", Server | Lambda, judges, with(admission.Evaluator, admission.reloadWorker)},
			{"inventory", Server, admits && home.found, with(admission.Evaluator, admission.inventoryWorker)},
			{"capabilities", Server, operates, from(operators.online, capabilityWorker)},
			{"capabilities", Lambda, operates, with(operators.declared, operators.lambdaWorker)},
			{"watches", Server, watches && module.NeedsWatcher(), with(connections.home, operators.leaderWorker)},
			{"pull-requests", Server, hasForges, from(previews.driver, pullRequestWorker)},
			{"blueprints", Server, writes && home.found && process.ConfigSources != nil, previews.blueprintWorker(hasForges)},
			{"waiting page", Server, settings.Wake.Listen != "" && writes, from(previews.environments, previews.waitingPageWorker)},
			{"certificate", Server | Lambda, settings.Upkeep.Certificate, admission.certificateWorker},
			{"advertise", Server, admits && process.serves("monitor") && settings.AdvertiseAddress != "", admission.advertiseWorker},
			{"webhook rules", Server | Lambda, admits && settings.Upkeep.Rules != "off", admission.rulesWorker},
			{"policy status", Server | Lambda, admits && settings.ReadsCluster() && !settings.Shadow, admission.statusWorker},
			{"metrics", Lambda, always, given(metricsWorker(process))},
		},
		functions: []row[functions.Function]{
			{"mutate", anyMode, always, from(admission.Evaluator, mutate.New)},
			{"validate", anyMode, always, from(admission.Evaluator, validate.New)},
			// A Lambda instance has seen only its own few reviews, and a client cannot choose an instance.
			{"monitor", Server, admits, from(admission.Evaluator, monitor.New)},
			{"provision", anyMode, always, from(previews.environments, provision.New)},
			{"status", anyMode, always, from(previews.environments, previews.statusFunction)},
			{"teardown", anyMode, always, from(previews.environments, teardown.New)},
			{"runs", anyMode, always, given(runs.New(pool))},
			{"events", anyMode, always, from(previews.driver, events.New)},
			{"console", anyMode, always, consoleOf(process, admission, previews, r.authority)},
		},
		tasks: []row[task]{
			// A server does the capabilities' work in its workers.
			{"reconcile", Command | Lambda, watches, taskOf(operators.online, (*operator.Operator).Reconcile)},
			{"schedules", Command | Lambda, watches, taskOf(operators.online, (*operator.Operator).FireSchedules)},
			{"store", Command | Lambda, watches, taskOf(operators.online, (*operator.Operator).SweepStore)},
			{"environments", anyMode, writes && usesCluster, taskOf(previews.environments, (*preview.Manager).Tick)},
			{"audit", anyMode, audits, with(admission.Evaluator, admission.auditTask)},
			{"runs", anyMode, hasRunners, given(reapRuns(pool))},
			{"pull-requests", anyMode, hasForges, taskOf(previews.driver, (*events.Driver).Tick)},
		},
		checks: []row[[]doctor.Check]{
			{"connections", anyMode, always, from(connections.home, connections.checks)},
			{"policies", anyMode, judges, given([]doctor.Check{{Name: "policies", Run: with(admission.policies, admission.diagnose)}})},
			{"capabilities", anyMode, operates, with(connections.home, operators.checks)},
			{"environments", anyMode, writes, with(previews.environments, previews.environmentChecks)},
			{"runs", anyMode, hasRunners, given(runnerChecks(pool))},
			{"forges", anyMode, hasForges, from(previews.forges, previews.forgeChecks)},
			{"issuers", anyMode, len(settings.Issuers) > 0, issuerChecks(process, r.authority)},
		},
	}
}
