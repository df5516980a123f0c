// Command unique-host is Postern with one capability: no two Ingresses may have
// the same host, even if they are created at the same moment on different replicas.
//
// UNIQUE_HOST_NAMESPACES, a list between spaces, limits it to those namespaces.
package main

import (
	"os"
	"strings"

	"postern.dev/postern/app"
	"postern.dev/postern/capability"
)

func main() {
	hosts := uniqueHost()
	hosts.LimitTo(strings.Fields(os.Getenv("UNIQUE_HOST_NAMESPACES"))...)

	app.Main(app.Module{
		Name:         "unique-host",
		Capabilities: []*capability.Capability{hosts},
	})
}
