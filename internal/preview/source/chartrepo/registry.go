package chartrepo

import (
	"context"
	"encoding/json"
	"net/url"
	"path"
	"strings"

	"github.com/Masterminds/semver/v3"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/config/tlsconfig"
	"postern.dev/postern/internal/fault"
)

const (
	chartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	// legacyChartLayer is what Helm pushed before 3.7.
	legacyChartLayer = "application/tar+gzip"

	maxManifestBytes = 1 << 20
	maxTags          = 100_000
)

// pull gets a chart from an OCI registry. The library checks each digest.
func pull(ctx context.Context, calls *caller, address *url.URL, entry Repository, chart Chart) (Package, error) {
	repository, err := connect(calls, address.JoinPath(chart.Name), entry)
	if err != nil {
		return Package{}, err
	}
	version, err := chooseTag(ctx, repository, chart.Version)
	if err != nil {
		return Package{}, err
	}
	// A tag cannot hold a plus sign, so Helm writes an underscore.
	layer, err := findLayer(ctx, repository, strings.ReplaceAll(version, "+", "_"))
	if err != nil {
		return Package{}, err
	}
	if layer.Size > maxChartBytes {
		return Package{}, fault.TooLarge.Errorf("its archive is larger than %d MiB", maxChartBytes>>20)
	}
	if err := memory.Reserve(ctx, max(layer.Size, 0)); err != nil {
		return Package{}, err
	}
	archive, err := content.FetchAll(ctx, repository.Blobs(), layer)
	return Package{Version: version, Archive: archive}, err
}

// pullListed follows an index that points into a registry, as in oci://HOST/PATH/NAME:VERSION.
func pullListed(ctx context.Context, calls *caller, listed *url.URL, name, version string) (Package, error) {
	chart := Chart{Repository: origin(listed) + path.Dir(listed.Path), Name: name, Version: version}
	if err := chart.Validate(); err != nil {
		return Package{}, err
	}
	address, entry, err := locate(calls.allowed, chart)
	if err != nil {
		return Package{}, err
	}
	if address.Scheme != "oci" {
		return Package{}, fault.Invalid.Errorf("index.yaml points into a registry, whose mirror must be a registry too")
	}
	return pull(ctx, calls, address, entry, chart)
}

func connect(calls *caller, address *url.URL, entry Repository) (*remote.Repository, error) {
	repository, err := remote.NewRepository(address.Host + "/" + strings.TrimPrefix(address.Path, "/"))
	if err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	repository.PlainHTTP = tlsconfig.IsLoopback(address.Hostname()) && entry.CA == ""
	calls.registry, calls.registryCA = "https://"+repository.Reference.Host(), entry.CA
	if repository.PlainHTTP {
		calls.registry = "http://" + address.Host
	}

	client := &auth.Client{Client: calls.client(), Cache: auth.NewCache()}
	if !entry.Password.IsZero() {
		client.Credential = func(ctx context.Context, host string) (auth.Credential, error) {
			if host != repository.Reference.Host() {
				return auth.EmptyCredential, nil
			}
			password, err := calls.password(ctx, entry)
			return auth.Credential{Username: entry.Username, Password: password}, err
		}
	}
	repository.Client = client
	return repository, nil
}

func chooseTag(ctx context.Context, repository *remote.Repository, wanted string) (string, error) {
	if _, err := semver.StrictNewVersion(wanted); err == nil {
		return wanted, nil
	}
	var versions []string
	err := repository.Tags(ctx, "", func(tags []string) error {
		for _, tag := range tags {
			versions = append(versions, strings.ReplaceAll(tag, "_", "+"))
		}
		if len(versions) > maxTags {
			return fault.TooLarge.Errorf("it has more than %d tags; name one version", maxTags)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return highest(versions, wanted)
}

func findLayer(ctx context.Context, repository *remote.Repository, tag string) (ocispec.Descriptor, error) {
	described, body, err := repository.FetchReference(ctx, tag)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	defer func() { _ = body.Close() }()
	if described.Size > maxManifestBytes {
		return ocispec.Descriptor{}, fault.TooLarge.Errorf("its manifest is larger than %d MiB", maxManifestBytes>>20)
	}
	data, err := content.ReadAll(body, described)
	if err != nil {
		return ocispec.Descriptor{}, err
	}

	var manifest ocispec.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return ocispec.Descriptor{}, fault.Invalid.Errorf("its manifest: %w", err)
	}
	for _, layer := range manifest.Layers {
		if layer.MediaType == chartLayer || layer.MediaType == legacyChartLayer {
			return layer, nil
		}
	}
	return ocispec.Descriptor{}, fault.Invalid.Errorf("what the registry has under that name is not a Helm chart")
}
