package bundle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	orasremote "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"postern.dev/postern/internal/config/tlsconfig"
	"postern.dev/postern/internal/fault"
)

// A registry serves a bundle as the first gzipped layer of an OCI artifact. Its tag is the manifest's digest.
type registry struct {
	repository *orasremote.Repository
	client     *auth.Client
	login      *login
}

func newRegistry(address *url.URL, token Token) (*registry, error) {
	repository, err := orasremote.NewRepository(address.Host + address.Path)
	if err != nil {
		return nil, fault.Invalid.Errorf("oci://%s%s: %w", address.Host, address.Path, err)
	}
	r := &registry{repository: repository, login: &login{token: token}}
	r.client = &auth.Client{Client: bundleClient, Cache: auth.NewCache(), Credential: r.login.credential}
	repository.Client = r.client
	repository.PlainHTTP = tlsconfig.IsLoopback(address.Hostname())
	return r, nil
}

func (r *registry) download(ctx context.Context, digest string) ([]byte, string, error) {
	archive, latest, err := r.pull(ctx, digest)
	if isRefusal(err) {
		// ECR answers an expired token with 403, on which oras does not sign in again.
		r.client.Cache = auth.NewCache()
		r.login.rawToken = !r.login.rawToken
		archive, latest, err = r.pull(ctx, digest)
	}

	refused := isRefusal(err)
	if answer, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		err = fmt.Errorf("the registry answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	} else if refused {
		err = errors.New("the registry wants a user and a password")
	}
	if refused && r.login.tried != "" {
		err = fmt.Errorf("%w; %s", err, r.login.tried)
	}
	return archive, latest, withoutURL(err)
}

func isRefusal(err error) bool {
	answer, answered := errors.AsType[*errcode.ErrorResponse](err)
	return errors.Is(err, auth.ErrBasicCredentialNotFound) ||
		answered && (answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden)
}

func (r *registry) pull(ctx context.Context, digest string) ([]byte, string, error) {
	next, err := r.repository.Resolve(ctx, r.repository.Reference.ReferenceOrDefault())
	latest := next.Digest.String()
	if err != nil || latest == digest {
		return nil, digest, err
	}
	// An index leads to a manifest, and that to the layer.
	for range 3 {
		if next.Size > MaxBytes {
			return nil, "", fault.TooLarge.Errorf("it is larger than %d MiB", MaxBytes>>20)
		}
		data, err := content.FetchAll(ctx, r.repository, next)
		if err != nil || next.MediaType == ocispec.MediaTypeImageLayerGzip {
			return data, latest, err
		}
		if next, err = firstChild(data); err != nil {
			return nil, "", err
		}
	}
	return nil, "", errors.New("the artifact's indexes are nested")
}

func firstChild(manifest []byte) (ocispec.Descriptor, error) {
	var parsed struct{ Layers, Manifests []ocispec.Descriptor }
	if err := json.Unmarshal(manifest, &parsed); err != nil {
		return ocispec.Descriptor{}, fmt.Errorf("read the artifact's manifest: %w", err)
	}
	if len(parsed.Manifests) > 0 {
		return parsed.Manifests[0], nil
	}
	for _, layer := range parsed.Layers {
		if layer.MediaType == ocispec.MediaTypeImageLayerGzip {
			return layer, nil
		}
	}
	return ocispec.Descriptor{}, fmt.Errorf("the artifact has no layer of type %s", ocispec.MediaTypeImageLayerGzip)
}
