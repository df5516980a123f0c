// Command operator is Postern with one capability: it runs each WebApp as a
// Deployment, and reports on which images are in use.
package main

import (
	"postern.dev/postern/app"
	"postern.dev/postern/capability"
)

func main() {
	app.Main(app.Module{
		Name:         "webapp-operator",
		Capabilities: []*capability.Capability{webApps()},
	})
}
