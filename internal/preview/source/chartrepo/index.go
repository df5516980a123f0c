package chartrepo

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/fault"
)

const (
	maxIndexBytes = 64 << 20
	// Parsed YAML takes many times its size in memory, so little of it is parsed.
	maxParsedBytes     = 4 << 20
	parsedBytesPerByte = 30
)

// An index is a repository's index.yaml, which may also be written as JSON.
type index struct {
	Entries map[string][]indexEntry `json:"entries" yaml:"entries"`
}

type indexEntry struct {
	Version string   `json:"version" yaml:"version"`
	Digest  string   `json:"digest" yaml:"digest"`
	URLs    []string `json:"urls" yaml:"urls"`
}

// download gets a chart from an HTTP repository.
func download(ctx context.Context, calls *caller, repository *url.URL, chart Chart) (Package, error) {
	indexAddress := repository.JoinPath("index.yaml")
	data, err := calls.get(ctx, indexAddress, "index.yaml", maxIndexBytes)
	if err != nil {
		return Package{}, err
	}
	entry, err := findEntry(ctx, data, chart)
	if err != nil {
		return Package{}, err
	}
	address, err := indexAddress.Parse(entry.URLs[0])
	if err != nil {
		return Package{}, fault.Invalid.Errorf("index.yaml gives no valid address for it")
	}
	if address.Scheme == "oci" {
		return pullListed(ctx, calls, address, chart.Name, entry.Version)
	}
	// A mirror that is a plain copy has the original's addresses in its index.
	original, rest, found := closest(calls.allowed, address, func(r Repository) string { return r.URL })
	if mirror, err := parseAddress(original.Mirror); found && err == nil {
		address = mirror.JoinPath(rest)
	}

	archive, err := calls.get(ctx, address, "its archive", maxChartBytes)
	if err != nil {
		return Package{}, err
	}
	sum := sha256.Sum256(archive)
	if entry.Digest != "" && !strings.EqualFold(strings.TrimPrefix(entry.Digest, "sha256:"), hex.EncodeToString(sum[:])) {
		return Package{}, fault.Unavailable.Errorf("its archive does not have the digest that index.yaml gives")
	}
	return Package{Version: entry.Version, Archive: archive}, nil
}

func findEntry(ctx context.Context, data []byte, chart Chart) (indexEntry, error) {
	var parsed index
	var err error
	if json.Valid(data) {
		err = json.Unmarshal(data, &parsed)
	} else {
		if len(data) > maxParsedBytes {
			data = sectionOf(data, chart.Name)
		}
		if len(data) > maxParsedBytes {
			return indexEntry{}, fault.TooLarge.Errorf("its entries in index.yaml are larger than %d MiB", maxParsedBytes>>20)
		}
		if err := memory.Reserve(ctx, parsedBytesPerByte*int64(len(data))); err != nil {
			return indexEntry{}, err
		}
		err = yaml.Unmarshal(data, &parsed)
	}
	if err != nil {
		return indexEntry{}, fault.Invalid.Errorf("index.yaml is not the index of a chart repository")
	}

	versions := map[string]indexEntry{}
	for _, entry := range parsed.Entries[chart.Name] {
		if len(entry.URLs) > 0 {
			versions[entry.Version] = entry
		}
	}
	if len(versions) == 0 {
		return indexEntry{}, fault.Invalid.Errorf("the repository has no chart of that name")
	}
	version, err := highest(slices.Sorted(maps.Keys(versions)), chart.Version)
	return versions[version], err
}

// sectionOf cuts an index, as Helm indents it, down to the entries of one chart.
func sectionOf(data []byte, name string) []byte {
	section := []byte("entries:\n")
	inside := false
	for line := range bytes.Lines(data) {
		text := bytes.TrimSpace(line)
		if len(text) > 0 && !bytes.HasPrefix(line, []byte("   ")) && !bytes.HasPrefix(line, []byte("  -")) {
			inside = line[0] == ' ' && string(bytes.Trim(text, `"':`)) == name
		}
		if inside {
			section = append(section, line...)
		}
	}
	return section
}
