package secret

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/fault"
)

const clusterTimeout = 10 * time.Second

var errClusterOutage = errors.New("the apiserver cannot give it now")

// readFromCluster reads NAMESPACE/NAME#key. A pod cannot mount a Secret of another namespace, so it asks the apiserver.
func (r *Resolver) readFromCluster(ctx context.Context, location string) (string, error) {
	secret, key, _ := strings.Cut(location, "#")
	namespace, name, _ := strings.Cut(secret, "/")
	switch {
	case namespace == "" || name == "" || key == "":
		return "", errors.New("it must be written as NAMESPACE/NAME#key")
	case r.ClusterSecret == nil:
		return "", fault.ErrNoCluster
	}

	// The read may outlast the call that began it, and other calls may be waiting for it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), clusterTimeout)
	defer cancel()
	data, err := r.ClusterSecret(ctx, namespace, name)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w: %w", errClusterOutage, err)
	}
	return string(data[key]), err
}
