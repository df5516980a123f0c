package bundle

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote/auth"
)

const (
	ecrUser           = "AWS"
	maxECRAnswerBytes = 64 << 10
)

// ecrHost matches only Amazon's own domains, since such a host is sent a token for the caller's AWS identity.
var ecrHost = regexp.MustCompile(`^(\d{12})\.dkr[.-]ecr(-fips)?\.([a-z0-9-]+)\.(amazonaws\.com|amazonaws\.com\.cn|on\.aws)$`)

type ecrRegistry struct{ account, region, api string }

func parseECRHost(host string) (ecrRegistry, bool) {
	parts := ecrHost.FindStringSubmatch(host)
	if parts == nil {
		return ecrRegistry{}, false
	}
	fips, region, domain := parts[2], parts[3], parts[4]
	api := "api.ecr." + region + "." + domain
	switch {
	case domain == "on.aws":
		api = "ecr" + fips + "." + region + ".api.aws"
	case fips != "":
		api = "ecr-fips." + region + "." + domain
	}
	return ecrRegistry{account: parts[1], region: region, api: "https://" + api}, true
}

// ECRRepository gives the end of the ARN of a source in ECR, from its region on, for an IAM policy.
func ECRRepository(source string) (string, bool) {
	address, isOCI := strings.CutPrefix(source, "oci://")
	reference, err := orasregistry.ParseReference(address)
	ecr, isECR := parseECRHost(reference.Registry)
	return ecr.region + ":" + ecr.account + ":repository/" + reference.Repository, isOCI && err == nil && isECR
}

// signIn trades the process's AWS credentials for a token. For this one call, the SDK's signer spares the binary ECR's whole client.
func (e ecrRegistry) signIn(ctx context.Context) (auth.Credential, error) {
	request, err := e.tokenRequest(ctx)
	if err != nil {
		return auth.EmptyCredential, err
	}
	response, err := bundleClient.Do(request)
	if err != nil {
		return auth.EmptyCredential, err
	}
	defer func() { _ = response.Body.Close() }()

	var answer struct {
		Failure           string                                `json:"__type"`
		AuthorizationData []struct{ AuthorizationToken []byte } // the token is USER:PASSWORD, in base64
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxECRAnswerBytes)).Decode(&answer)
	switch {
	case response.StatusCode != http.StatusOK:
		return auth.EmptyCredential, fmt.Errorf("ecr:GetAuthorizationToken answered %d %.80s", response.StatusCode, answer.Failure)
	case err != nil || len(answer.AuthorizationData) == 0:
		return auth.EmptyCredential, errors.New("its answer holds none")
	}
	user, password, _ := strings.Cut(string(answer.AuthorizationData[0].AuthorizationToken), ":")
	return auth.Credential{Username: user, Password: password}, nil
}

func (e ecrRegistry) tokenRequest(ctx context.Context) (*http.Request, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(e.region))
	if err != nil {
		return nil, err
	}
	identity, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}

	const body = "{}"
	endpoint := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_ECR"), aws.ToString(settings.BaseEndpoint), e.api)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	request.Header.Set("X-Amz-Target", "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken")
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	return request, v4.NewSigner().SignHTTP(ctx, identity, request, digest, "ecr", e.region, time.Now())
}
