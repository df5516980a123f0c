package bundle

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

// A login finds a registry's credential whenever the registry asks for one, so a rotated one needs no restart.
type login struct {
	token Token
	// rawToken sends a bare token as it is. Otherwise it goes in base64, as OPA sends it and GHCR expects it.
	rawToken bool
	// tried says where the last credential came from, or why there was none.
	tried string
}

func (l *login) credential(ctx context.Context, host string) (auth.Credential, error) {
	var secret string
	if l.token != nil {
		var err error
		if secret, err = l.token(ctx); err != nil {
			return auth.EmptyCredential, fmt.Errorf("read the token: %w", err)
		}
	}

	l.tried = "the policy token was used"
	user, password, isLogin := strings.Cut(secret, ":")
	ecr, isECR := parseECRHost(host)
	switch {
	case isECR && user != ecrUser: // then the token is meant for another source
		return l.fromAWS(ctx, ecr, host), nil
	case isLogin:
		return auth.Credential{Username: user, Password: password}, nil
	case secret == "":
		return l.fromDocker(ctx, host), nil
	case l.rawToken:
		return auth.Credential{AccessToken: secret}, nil
	}
	return auth.Credential{AccessToken: base64.StdEncoding.EncodeToString([]byte(secret))}, nil
}

// fromAWS comes before Docker's file, in which a login to ECR lasts only twelve hours.
func (l *login) fromAWS(ctx context.Context, ecr ecrRegistry, host string) auth.Credential {
	credential, err := ecr.signIn(ctx)
	if err == nil {
		l.tried = "the AWS credentials were used"
		return credential
	}
	credential = l.fromDocker(ctx, host)
	l.tried += fmt.Sprintf("; ECR gave no token: %v", err)
	return credential
}

// fromDocker gives no credential if Docker's file or its helper is broken, since a public bundle needs none.
func (l *login) fromDocker(ctx context.Context, host string) auth.Credential {
	credential := auth.EmptyCredential
	store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err == nil {
		credential, err = credentials.Credential(store)(ctx, host)
	}
	switch {
	case err != nil: // which may quote a password
		l.tried = "Docker's config.json could not be read, or its credential helper failed"
	case credential == auth.EmptyCredential:
		l.tried = "there is no policy token for it, and no login in Docker's config.json"
	default:
		l.tried = "the login from Docker's config.json was used"
	}
	return credential
}
