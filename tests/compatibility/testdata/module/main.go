// Command module is a user's Postern with two schedules.
// It is written against the first release, and is never edited.
package main

import (
	"context"
	"time"

	"postern.dev/postern/app"
	"postern.dev/postern/capability"
)

func main() {
	reports := capability.New("reports")
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, times := range map[string]int{"once": 1, "twice": 2} {
		reports.Every(name, time.Second).StartingAt(start).Times(times).Run(func(ctx context.Context, tick *capability.Tick) error {
			_, err := tick.Store.Set(ctx, "fired/"+name, []byte("yes"), capability.Forever)
			return err
		})
	}
	app.Main(app.Module{Capabilities: []*capability.Capability{reports}})
}
