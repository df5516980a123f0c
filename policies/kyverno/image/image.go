// Package image reads an image's manifest and configuration, for Kyverno's image.GetMetadata.
// Start at [Registries.Metadata]. An image's name comes from whoever writes the object, so only
// the registries that the configuration lists are ever called.
package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	lru "github.com/hashicorp/golang-lru/v2"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"postern.dev/postern/internal/config/tlsconfig"
)

const (
	maxBytes  = 4 << 20 // of one manifest or configuration
	maxCached = 256
	maxAge    = time.Minute
)

// A Registry is a place whose images may be looked up.
type Registry struct {
	// Prefix is a host, and perhaps the first parts of a repository's path: ghcr.io, or ghcr.io/acme.
	Prefix string
	// Token, if set, gives a bearer token or USER:PASSWORD.
	Token func(context.Context) (string, error)
}

// Registries look images up, and remember each for a minute.
type Registries struct {
	allowed []allowed
	cache   *lru.Cache[string, cached]
	now     func() time.Time
}

type allowed struct {
	prefix string // ends in a slash
	client *auth.Client
}

type cached struct {
	metadata map[string]any
	asOf     time.Time
}

// NewRegistries calls nothing yet.
func NewRegistries(list []Registry, now func() time.Time) *Registries {
	cache, _ := lru.New[string, cached](maxCached) // fails only for a size below one
	r := &Registries{cache: cache, now: now}
	for _, entry := range list {
		host, folder, _ := strings.Cut(entry.Prefix, "/")
		if host == "docker.io" {
			host = name.DefaultRegistry
		}
		r.allowed = append(r.allowed, allowed{path.Join(host, folder) + "/", newClient(entry.Token)})
	}
	// The longest prefix decides which token is sent.
	slices.SortFunc(r.allowed, func(a, b allowed) int { return len(b.prefix) - len(a.prefix) })
	return r
}

func newClient(token func(context.Context) (string, error)) *auth.Client {
	client := &auth.Client{Client: &http.Client{CheckRedirect: checkRedirect}, Cache: auth.NewCache()}
	if token == nil {
		return client
	}
	client.Credential = func(ctx context.Context, _ string) (auth.Credential, error) {
		secret, err := token(ctx)
		if user, password, isLogin := strings.Cut(secret, ":"); isLogin {
			return auth.Credential{Username: user, Password: password}, err
		}
		return auth.Credential{AccessToken: secret}, err
	}
	return client
}

// checkRedirect lets a registry hand a download to its storage, as most do, but not in the clear.
func checkRedirect(next *http.Request, via []*http.Request) error {
	switch {
	case next.URL.Scheme != "https" && next.URL.Host != via[0].URL.Host, next.URL.Scheme != "https" && via[0].URL.Scheme == "https":
		return errors.New("redirected to an address without https")
	case len(via) >= 10:
		return errors.New("redirected too often")
	}
	return nil
}

// Metadata describes an image as Kyverno does. The result is shared, and must not be edited.
func (r *Registries) Metadata(ctx context.Context, image string) (map[string]any, error) {
	if entry, ok := r.cache.Get(image); ok && r.now().Sub(entry.asOf) < maxAge {
		return entry.metadata, nil
	}
	reference, err := name.ParseReference(image)
	if err != nil {
		return nil, err
	}
	repository, err := r.open(reference.Context())
	if err != nil {
		return nil, err
	}
	metadata, err := describe(ctx, repository, reference)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", image, withoutAddress(err))
	}
	r.cache.Add(image, cached{metadata, r.now()})
	return metadata, nil
}

func (r *Registries) open(wanted name.Repository) (*remote.Repository, error) {
	i := slices.IndexFunc(r.allowed, func(a allowed) bool { return strings.HasPrefix(wanted.Name()+"/", a.prefix) })
	if i < 0 {
		return nil, fmt.Errorf("%s is not in a registry that imageRegistries lists", wanted.Name())
	}
	// This also refuses a path with "..", which could lead out of the prefix.
	reference, err := registry.ParseReference(wanted.Name())
	if err != nil {
		return nil, err
	}
	host := (&url.URL{Host: reference.Registry}).Hostname()
	return &remote.Repository{Reference: reference, Client: r.allowed[i].client, PlainHTTP: tlsconfig.IsLoopback(host)}, nil
}

// withoutAddress drops the URL from an error, since a presigned one is a credential.
func withoutAddress(err error) error {
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return fmt.Errorf("the registry answered %d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode))
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

// links are what an index or a manifest points to.
type links struct {
	Manifests []ocispec.Descriptor `json:"manifests"`
	Config    ocispec.Descriptor   `json:"config"`
}

func describe(ctx context.Context, repository *remote.Repository, reference name.Reference) (map[string]any, error) {
	top, err := repository.Resolve(ctx, reference.Identifier())
	if err != nil {
		return nil, err
	}
	metadata := identify(reference, top.Digest.String())
	manifest, next, err := fetch(ctx, repository, top)
	if err != nil {
		return nil, err
	}
	if len(next.Manifests) > 0 {
		metadata["imageIndex"] = manifest
		i := slices.IndexFunc(next.Manifests, isDefaultPlatform)
		if i < 0 {
			return nil, errors.New("it has no manifest for linux/amd64")
		}
		manifest, next, err = fetch(ctx, repository, next.Manifests[i])
		if err != nil {
			return nil, err
		}
	}
	metadata["manifest"] = manifest
	metadata["config"], _, err = fetch(ctx, repository, next.Config)
	return metadata, err
}

func identify(reference name.Reference, digest string) map[string]any {
	repository := reference.Context()
	metadata := map[string]any{
		"image": reference.String(), "registry": repository.RegistryStr(), "repository": repository.RepositoryStr(),
		"identifier": reference.Identifier(), "digest": digest, "resolvedImage": repository.Name() + "@" + digest,
	}
	if tag, ok := reference.(name.Tag); ok {
		metadata["tag"], metadata["resolvedImage"] = tag.TagStr(), tag.Name()+"@"+digest
	}
	return metadata
}

func isDefaultPlatform(manifest ocispec.Descriptor) bool {
	return manifest.Platform == nil || manifest.Platform.OS == "linux" && manifest.Platform.Architecture == "amd64"
}

// fetch reads a JSON document, and checks its digest.
func fetch(ctx context.Context, repository *remote.Repository, what ocispec.Descriptor) (fields map[string]any, next links, err error) {
	if what.Size > maxBytes {
		return nil, next, fmt.Errorf("its metadata is larger than %d MiB", maxBytes>>20)
	}
	data, err := content.FetchAll(ctx, repository, what)
	if err != nil {
		return nil, next, err
	}
	err = errors.Join(json.Unmarshal(data, &fields), json.Unmarshal(data, &next))
	return fields, next, err
}
