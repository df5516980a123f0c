// Package eks reaches an EKS cluster as the process's AWS role, with no kubeconfig and no helper program.
// Start at [Tokens].
package eks

import (
	"context"
	"encoding/base64"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"postern.dev/postern/kubeclient"
)

const (
	tokenPrefix   = "k8s-aws-v1."
	clusterHeader = "x-k8s-aws-id"
	// EKS accepts a token for 15 minutes, whatever X-Amz-Expires says.
	tokenLifetime = 14 * time.Minute
	loadTimeout   = 5 * time.Second
)

// Tokens makes bearer tokens for a cluster. Each is a presigned call to STS,
// which the cluster makes to learn who signed it; making one sends nothing.
// An empty region means the AWS SDK's own.
func Tokens(cluster, region string) kubeclient.TokenSource {
	load := sync.OnceValues(func() (aws.Config, error) {
		ctx, cancel := context.WithTimeout(context.Background(), loadTimeout)
		defer cancel()
		return config.LoadDefaultConfig(ctx, config.WithRegion(region))
	})
	return func(ctx context.Context) (string, time.Time, error) {
		settings, err := load()
		if err != nil {
			return "", time.Time{}, fmt.Errorf("read the AWS configuration: %w", err)
		}
		token, expiry, err := presign(ctx, settings, cluster)
		if err != nil {
			return "", time.Time{}, fmt.Errorf("make a token for the EKS cluster %s: %w", cluster, err)
		}
		return token, expiry, nil
	}
}

func presign(ctx context.Context, settings aws.Config, cluster string) (string, time.Time, error) {
	credentials, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		return "", time.Time{}, err
	}
	expiry := time.Now().Add(tokenLifetime)
	if credentials.CanExpire && credentials.Expires.Before(expiry) {
		expiry = credentials.Expires
	}
	client := sts.NewFromConfig(settings, sts.WithAPIOptions(
		smithyhttp.SetHeaderValue(clusterHeader, cluster),
		smithyhttp.SetHeaderValue("X-Amz-Expires", "60"), // the signer moves this one into the query
	))
	call, err := sts.NewPresignClient(client).PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", time.Time{}, err
	}
	return tokenPrefix + base64.RawURLEncoding.EncodeToString([]byte(call.URL)), expiry, nil
}
