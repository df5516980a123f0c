package item

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
)

const (
	// Pepr keeps this key in every store, so that its data is never empty.
	peprPlaceholder = "__pepr_do_not_delete__"
	// Pepr's keys are CAPABILITY-v2-KEY, and in its early releases CAPABILITY-KEY.
	peprSeparator = "-v2-"
)

// ReadArchive reads what [Store.Export] wrote, or PeprStore objects, as JSON or
// YAML. With an owner, it takes only that capability's items. No error quotes a value.
func ReadArchive(file string, data []byte, owner string) (Archive, error) {
	documents, err := document.Parse(file, data)
	if err != nil {
		return Archive{}, err
	}
	if len(documents) == 0 {
		return Archive{}, fault.Invalid.Errorf("%s is empty", file)
	}
	reader := archiveReader{owner: owner, seen: map[[2]string]ArchiveEntry{}}
	for _, doc := range document.Flatten(documents) {
		fields := doc.Object().Object
		switch {
		case fields["kind"] == "PeprStore":
			err = reader.readPepr(doc)
		case fields["format"] != nil:
			err = reader.readExport(doc)
		default:
			err = doc.Errorf("this is neither an export of the store nor a PeprStore")
		}
		if err != nil {
			return Archive{}, err
		}
	}
	if owner != "" && len(reader.seen) == 0 {
		return Archive{}, fault.Invalid.Errorf("%s has no items of the capability %q", file, owner)
	}
	return Archive{Format: archiveFormat, Items: slices.SortedFunc(maps.Values(reader.seen), ArchiveEntry.compare)}, nil
}

type archiveReader struct {
	owner string
	seen  map[[2]string]ArchiveEntry
}

func (r archiveReader) add(item ArchiveEntry) error {
	if err := CheckOwner(item.Owner); err != nil {
		return err
	}
	if err := checkLimits(item.Key, item.Value()); err != nil {
		return err
	}
	id := [2]string{item.Owner, item.Key}
	if earlier, repeated := r.seen[id]; repeated && !bytes.Equal(earlier.Value(), item.Value()) {
		return fmt.Errorf("item %q of %s is given twice, with different values", item.Key, item.Owner)
	}
	capability, _, _ := strings.Cut(item.Owner, ".")
	if r.owner == "" || r.owner == capability {
		r.seen[id] = item
	}
	return nil
}

func (r archiveReader) readExport(doc document.Document) error {
	fields := doc.Object().Object
	if format := fmt.Sprint(fields["format"]); format != strconv.Itoa(archiveFormat) {
		return archiveError(doc, fmt.Errorf("the export has format %.20s, and this Postern reads format %d", format, archiveFormat), "format")
	}
	items, isList := fields["items"].([]any)
	if !isList {
		return archiveError(doc, errors.New("items must be a list"), "items")
	}
	for i, entry := range items {
		item, err := parseEntry(entry)
		if err == nil {
			err = r.add(item)
		}
		if err != nil {
			return archiveError(doc, err, "items", strconv.Itoa(i))
		}
	}
	return nil
}

func parseEntry(entry any) (item ArchiveEntry, err error) {
	fields, _ := entry.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		text, isText := fields[name].(string)
		if !isText {
			return item, fmt.Errorf("%s must be a string: put it in quotes", name)
		}
		switch name {
		case "capability":
			item.Owner = text
		case "key":
			item.Key = text
		case "value":
			item.Text = &text
		case "base64":
			if item.Binary, err = base64.StdEncoding.DecodeString(text); err != nil {
				return item, fmt.Errorf("base64: %w", err)
			}
		case "expiresAt":
			if item.ExpiresAt, err = time.Parse(time.RFC3339, text); err != nil {
				return item, errors.New("expiresAt must be a time such as 2027-01-01T12:00:00Z")
			}
		default:
			return item, fmt.Errorf("an item has no field %q", name)
		}
	}
	if item.Owner == "" || item.Key == "" {
		return item, errors.New("an item needs a capability and a key")
	}
	if (item.Text == nil) == (item.Binary == nil) {
		return item, errors.New("an item needs either value or base64")
	}
	return item, nil
}

func (r archiveReader) readPepr(doc document.Document) error {
	// Pepr keeps its schedules' progress in a second PeprStore, under the same keys.
	if strings.HasSuffix(doc.Object().GetName(), "-schedule") {
		return nil
	}
	data, isMap := doc.Object().Object["data"].(map[string]any)
	if !isMap {
		return doc.Errorf("the PeprStore has no data")
	}
	for _, joined := range slices.Sorted(maps.Keys(data)) {
		if joined == peprPlaceholder {
			continue
		}
		if err := r.addPepr(joined, data[joined]); err != nil {
			return archiveError(doc, err, "data", joined)
		}
	}
	return nil
}

func (r archiveReader) addPepr(joined string, value any) error {
	text, isText := value.(string)
	if !isText {
		return fmt.Errorf("the value of %q must be a string: put it in quotes", joined)
	}
	owner, key, versioned := strings.Cut(joined, peprSeparator)
	prefix := r.owner + "-"
	if versioned {
		prefix = r.owner + peprSeparator
	}
	switch {
	case r.owner == "" && !versioned:
		return fmt.Errorf("%q does not show where the capability's name ends: name it with --capability", joined)
	case r.owner == "":
		return r.add(ArchiveEntry{Owner: owner, Key: key, Text: &text})
	case strings.HasPrefix(joined, prefix):
		return r.add(ArchiveEntry{Owner: r.owner, Key: joined[len(prefix):], Text: &text})
	}
	return nil
}

func archiveError(doc document.Document, err error, path ...string) error {
	return fault.Invalid.Errorf("%s:%d: %w", doc.File, doc.LineOf(path...), err)
}
