package bundled

import (
	"maps"
	"slices"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

// checkPlugins refuses a named cluster that signs in with a program which the pods lack. An image of the user's may hold it.
func (c *Config) checkPlugins(local *config.Config) error {
	for _, name := range slices.Sorted(maps.Keys(local.Clusters)) {
		cluster := local.Clusters[name]
		if cluster.Kubeconfig == "" || c.onLambda {
			continue
		}
		// A file that cannot be read here may be one that only the pods are given.
		connection, err := kubeclient.FromKubeconfig(cluster.Context, cluster.Kubeconfig)
		if err != nil || connection.Exec == nil || c.isMounted(connection.Exec.Command) {
			continue
		}

		const problem = "clusters.%s: its kubeconfig runs %s, which Postern's image lacks; " +
			"use the keys server, caFile and token, or add the program to your image or a volume"
		if local.Installation.Image == "" {
			return fault.Invalid.Errorf(problem, name, connection.Exec.Command)
		}
		c.note(problem+".", name, connection.Exec.Command)
	}
	return nil
}
