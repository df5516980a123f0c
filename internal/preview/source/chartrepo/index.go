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

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
)

const (
	maxIndexBytes = 64 << 20
	// What is parsed takes many times its size in memory, so little is.
	maxParsedBytes = 4 << 20
)

// An index is a repository's index.yaml.
type index struct {
	Entries map[string][]indexEntry `yaml:"entries"`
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

// entriesOf parses only one chart's part of an index that is JSON, or large.
func entriesOf(ctx context.Context, data []byte, name string) ([]indexEntry, error) {
	isJSON := json.Valid(data)
	switch {
	case isJSON:
		data = []byte(gjson.GetBytes(data, "entries."+gjson.Escape(name)).Raw)
	case len(data) > maxParsedBytes:
		data = sectionOf(data, name)
	}
	if len(data) > maxParsedBytes {
		return nil, fault.TooLarge.Errorf("its entries in index.yaml are larger than %d MiB", maxParsedBytes>>20)
	}
	if len(data) == 0 {
		return nil, nil
	}
	if err := memory.Reserve(ctx, document.MemoryFor(data)); err != nil {
		return nil, err
	}

	var entries []indexEntry
	var err error
	if isJSON {
		err = json.Unmarshal(data, &entries)
	} else {
		var parsed index
		err = yaml.Unmarshal(data, &parsed)
		entries = parsed.Entries[name]
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("index.yaml is not the index of a chart repository")
	}
	return entries, nil
}

func findEntry(ctx context.Context, data []byte, chart Chart) (indexEntry, error) {
	entries, err := entriesOf(ctx, data, chart.Name)
	if err != nil {
		return indexEntry{}, err
	}

	versions := map[string]indexEntry{}
	for _, entry := range entries {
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

// sectionOf cuts an index, as Helm indents it, down to the entries of one chart. It stops once they are too large to parse.
func sectionOf(data []byte, name string) []byte {
	section := []byte("entries:\n")
	inside := false
	for line := range bytes.Lines(data) {
		text := bytes.TrimSpace(line)
		if len(text) > 0 && !bytes.HasPrefix(line, []byte("   ")) && !bytes.HasPrefix(line, []byte("  -")) {
			inside = line[0] == ' ' && string(bytes.Trim(text, `"':`)) == name
		}
		if inside && len(section) <= maxParsedBytes {
			section = append(section, line...)
		}
	}
	return section
}
