// Package preview gives each pull request a namespace with its application in it, reports on it, and removes it.
//
// It works as a controller does, but needs no process that stays up. Each environment has a record, a Secret that holds its
// desired state: a plan, or deletion. Provision and Teardown change the record and then reconcile once, as far as they can
// without waiting. Any later call, in any process, goes on from the record.
//
// Start at [Manager.Provision], which takes these steps:
//
//	request.go    check the request, and find its blueprint
//	planner.go    fetch and plan the manifests, and refuse what cannot work; nothing is written
//	commit.go     store the plan and the record (record.go); a repeated request reads the cluster meanwhile (readahead.go)
//	reconcile.go  move the cluster towards the record (apply.go, delete.go)
//	status.go     report what the cluster holds (assess.go)
//
// A reconcile writes in rounds (round.go). Between them it saves the outcome of hooks (hooks.go) and which pods must restart (restart.go).
//
// [Manager.Sleep] and [Manager.Wake] change the record too (sleep.go, wake.go); stop.go is the reconcile in between.
//
// A developer's commands (command.go) take the same steps, with a pin and variables that last across pushes (overrides.go).
// Each change adds to the record's history (history.go).
// link.go finds the environments that one links to, and relink.go follows them as they come and go.
//
// [Manager.Tick] reconciles whatever is unfinished or has drifted (tick.go), and removes what no record accounts for (sweep.go).
package preview
