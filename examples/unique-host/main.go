// Command unique-host is Postern with one capability: no two Ingresses may have
// the same host, even if they are created at the same moment on different replicas.
package main

import (
	"postern.dev/postern/app"
	"postern.dev/postern/capability"
)

func main() {
	app.Main(app.Module{
		Name:         "unique-host",
		Capabilities: []*capability.Capability{uniqueHost()},
	})
}
