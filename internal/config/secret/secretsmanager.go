package secret

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager/types"
)

const secretsManagerTimeout = 5 * time.Second

var (
	errOutage    = errors.New("no answer from Secrets Manager")
	errNoVersion = errors.New("it is not in Secrets Manager")
)

// secretsManager connects on first use, with the AWS SDK's usual configuration.
type secretsManager struct {
	once   sync.Once
	client *secretsmanager.Client
	err    error
}

func (s *secretsManager) read(ctx context.Context, location string) (current, previous string, err error) {
	// Other callers wait for this read, so one caller's hanging up must not end it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), secretsManagerTimeout)
	defer cancel()
	s.once.Do(func() {
		loaded, err := config.LoadDefaultConfig(ctx)
		s.client, s.err = secretsmanager.NewFromConfig(loaded), err
	})
	if s.err != nil {
		return "", "", s.err
	}
	if current, err = s.readStage(ctx, location, "AWSCURRENT"); err != nil {
		return "", "", err
	}
	// A secret that was never rotated has no previous version, and an older one may have another shape.
	previous, err = s.readStage(ctx, location, "AWSPREVIOUS")
	if errors.Is(err, errOutage) {
		return "", "", err
	}
	return current, previous, nil
}

func (s *secretsManager) readStage(ctx context.Context, location, stage string) (string, error) {
	id, key, keyed := strings.Cut(location, "#")
	answer, err := s.client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &id, VersionStage: &stage}, inRegionOf(id))
	if _, missing := errors.AsType[*types.ResourceNotFoundException](err); missing {
		return "", errNoVersion
	}
	if isRefusal(err) {
		return "", err
	}
	if err != nil {
		return "", fmt.Errorf("%w: %w", errOutage, err)
	}
	value := string(answer.SecretBinary)
	if answer.SecretString != nil {
		value = *answer.SecretString
	}
	if !keyed {
		return value, nil
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(value), &fields) != nil || json.Unmarshal(fields[key], &value) != nil {
		return "", fmt.Errorf("it is not a JSON object with a string at %q", key)
	}
	return value, nil
}

// inRegionOf sends a call to the region that an ARN names, which the SDK does not do by itself.
func inRegionOf(id string) func(*secretsmanager.Options) {
	return func(options *secretsmanager.Options) {
		if parsed, err := arn.Parse(id); err == nil && parsed.Region != "" {
			options.Region = parsed.Region
		}
	}
}

// isRefusal tells a secret that was withdrawn from one that cannot be reached. A deleted secret is
// an invalid request, not a missing one, until its recovery window ends.
func isRefusal(err error) bool {
	refusals := []string{"InvalidRequestException", "AccessDeniedException", "DecryptionFailure"}
	var answer interface{ ErrorCode() string }
	return errors.As(err, &answer) && slices.Contains(refusals, answer.ErrorCode())
}
