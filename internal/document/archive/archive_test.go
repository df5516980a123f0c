package archive_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/document/archive"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
)

const mib = 1 << 20

func roomy() archive.Limits {
	return archive.Limits{PackedBytes: 2 * mib, UnpackedBytes: 6 * mib, Entries: 10}
}

func skip(*tar.Header, io.Reader) error { return nil }

func TestWhatIsWrittenIsRead(t *testing.T) {
	packed, err := archive.TarGz([]archive.File{
		{Name: "tmp/", Mode: fs.ModeSticky | 0o777},
		{Name: "tmp/run", Mode: 0o755, Content: []byte("program")},
		{Name: "link", Mode: fs.ModeSymlink | 0o777, Content: []byte("tmp/run")},
	}, archive.Options{Modified: time.Unix(1000, 0), Comment: "abc"})
	must.Succeed(t, err)

	var got []string
	must.Succeed(t, archive.Read(bytes.NewReader(packed), roomy(), func(header *tar.Header, content io.Reader) error {
		if header.Typeflag == tar.TypeXGlobalHeader {
			got = append(got, "comment "+header.PAXRecords["comment"])
			return nil
		}
		data, err := io.ReadAll(content)
		got = append(got, fmt.Sprintf("%s %v %d %q %q", header.Name, header.FileInfo().Mode(), header.ModTime.Unix(), header.Linkname, data))
		return err
	}))
	want := []string{
		"comment abc", `tmp/ dtrwxrwxrwx 1000 "" ""`, `tmp/run -rwxr-xr-x 1000 "" "program"`, `link Lrwxrwxrwx 1000 "tmp/run" ""`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEachLimitIsNamed(t *testing.T) {
	noise := make([]byte, mib)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	must.Succeed(t, err)
	files := []archive.File{{Name: "noise", Content: noise}, {Name: "zeros", Content: make([]byte, 4*mib)}}
	packed, err := archive.TarGz(files, archive.Options{})
	must.Succeed(t, err)
	must.Succeed(t, archive.Read(bytes.NewReader(packed), archive.Limits{PackedBytes: 2 * mib, UnpackedBytes: 6 * mib, Entries: 2}, skip))

	for want, limits := range map[string]archive.Limits{
		"the archive is larger than 1 MiB":          {PackedBytes: mib, UnpackedBytes: 6 * mib, Entries: 2},
		"the unpacked archive is larger than 5 MiB": {PackedBytes: 2 * mib, UnpackedBytes: 5 * mib, Entries: 2},
		"the archive has more than 1 entries":       {PackedBytes: 2 * mib, UnpackedBytes: 6 * mib, Entries: 1},
	} {
		err := archive.Read(bytes.NewReader(packed), limits, skip)
		if fault.KindOf(err) != fault.TooLarge || err.Error() != want {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDamageIsFoundAndPaddingIsNot(t *testing.T) {
	packed, err := archive.TarGz([]archive.File{{Name: "a", Content: []byte("text")}}, archive.Options{})
	must.Succeed(t, err)
	wrongChecksum := slices.Clone(packed)
	wrongChecksum[len(packed)-8]++

	for name, c := range map[string]struct {
		input []byte
		want  error
	}{
		"a web page":       {[]byte(strings.Repeat("<html>", 4)), archive.ErrNotGzip},
		"nothing":          {nil, archive.ErrNotGzip},
		"cut short":        {packed[:len(packed)-4], io.ErrUnexpectedEOF},
		"a wrong checksum": {wrongChecksum, gzip.ErrChecksum},
		"padded":           {slices.Concat(packed, make([]byte, 512)), nil},
	} {
		if err := archive.Read(bytes.NewReader(c.input), roomy(), skip); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
