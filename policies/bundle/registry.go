package bundle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	orasremote "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"postern.dev/postern/internal/fault"
)

// A registry serves a bundle as the first gzipped layer of an OCI artifact. Its tag is the manifest's digest.
type registry struct{ repository *orasremote.Repository }

func newRegistry(address *url.URL, token Token) (*registry, error) {
	repository, err := orasremote.NewRepository(address.Host + address.Path)
	if err != nil {
		return nil, fault.Invalid.Errorf("oci://%s%s: %w", address.Host, address.Path, err)
	}
	client := &auth.Client{Client: bundleClient, Cache: auth.NewCache()}
	if token != nil {
		client.Credential = func(ctx context.Context, _ string) (auth.Credential, error) {
			secret, err := token(ctx)
			if user, password, isLogin := strings.Cut(secret, ":"); isLogin {
				return auth.Credential{Username: user, Password: password}, err
			}
			return auth.Credential{AccessToken: secret}, err
		}
	}
	repository.Client = client
	repository.PlainHTTP = isLoopback(address)
	return &registry{repository}, nil
}

func (r *registry) download(ctx context.Context, digest string) ([]byte, string, error) {
	archive, latest, err := r.pull(ctx, digest)
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		err = fmt.Errorf("the registry answered %d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode))
	}
	return archive, latest, withoutURL(err)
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
