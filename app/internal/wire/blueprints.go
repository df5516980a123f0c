package wire

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/functions/events"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/preview"
)

const blueprintInterval = time.Second

// A blueprintReloader gives a server the blueprints of its configuration file as they change. Other settings need a restart.
type blueprintReloader struct {
	process      *Process
	environments *preview.Manager
	// driver is nil if the server drives no forge's pull requests.
	driver *events.Driver
	// current is in force.
	current config.Environment
	// lastRead is what the file last held, and accepted is the last of its contents that was good.
	lastRead, accepted []byte
}

func (p *Previews) blueprintWorker(hasForges bool) builder[worker] {
	return with(p.environments, func(ctx context.Context, environments *preview.Manager) (_ worker, err error) {
		reloader := &blueprintReloader{process: p.process, environments: environments, current: p.process.Config.Environment}
		if hasForges {
			reloader.driver, err = p.driver(ctx)
		}
		return worker{run: reloader.run}, err
	})
}

func (r *blueprintReloader) run(ctx context.Context) error {
	var lastProblem string
	return wait.PollUntilContextCancel(ctx, blueprintInterval, false, func(ctx context.Context) (bool, error) {
		err := r.reload(ctx)
		if err != nil && err.Error() != lastProblem {
			r.process.Log.ErrorContext(ctx, "keeping the last good blueprints", "error", err)
		}
		lastProblem = fmt.Sprint(err)
		return false, nil
	})
}

func (r *blueprintReloader) reload(ctx context.Context) error {
	text, err := r.process.ConfigSources.ReadFile()
	if err != nil {
		return err
	}
	// A file that is half written can be valid, so a change counts once it has been read twice.
	settled := bytes.Equal(text, r.lastRead)
	r.lastRead = text
	if !settled || bytes.Equal(text, r.accepted) {
		return nil
	}
	if err := r.apply(ctx, text); err != nil {
		return err
	}
	r.accepted = text
	return nil
}

func (r *blueprintReloader) apply(ctx context.Context, text []byte) error {
	loaded, err := r.process.ConfigSources.Parse(text)
	if err != nil {
		return err
	}
	next := *r.process.Config
	next.Blueprints, next.DefaultBlueprint = loaded.Blueprints, loaded.DefaultBlueprint
	if r.process.sandboxed {
		deployToDefaultCluster(&next)
	}
	if reflect.DeepEqual(next.AllBlueprints(), r.current.AllBlueprints()) {
		return nil
	}
	if err := next.Validate(); err != nil {
		return fmt.Errorf("only blueprints change without a restart: %w", err)
	}

	r.current = next.Environment
	r.environments.SetBlueprints(next.AllBlueprints())
	if r.driver != nil {
		r.driver.SetBlueprints(next.Blueprints)
	}
	r.process.Log.InfoContext(ctx, "reloaded the blueprints", "blueprints", len(next.Blueprints))
	return nil
}
