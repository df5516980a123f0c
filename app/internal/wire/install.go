package wire

import (
	"context"

	"postern.dev/postern/kubeclient"
)

func (r *Runtime) addInstall(context.Context, *Service) error { return nil }

func (r *Runtime) defaultConnection(context.Context) (kubeclient.Config, error) {
	return kubeclient.Load(r.Config.Kubeconfig, r.Config.Context)
}
