package source

import (
	"bytes"
	"compress/flate"
	"context"
	"fmt"
	"io"
	"os"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/fault"
)

// spoolSpace is shared by all of a process's spools. It fits the 512 MiB that the generated install and Lambda give /tmp.
var spoolSpace = memory.NewBudget(320<<20, 1<<20)

// A spool keeps an archive's files on disk, each compressed alone. Which of them the manifests need shows only
// as they are read, since a kustomization or a chart may refer to any.
type spool struct {
	// inMemory counts the bytes of the files that were not spooled.
	inMemory int64

	file   *os.File
	size   int64
	space  *memory.Lease
	places map[string]place

	packer *flate.Writer
	packed bytes.Buffer
}

type place struct{ offset, length int64 }

func (s *spool) open() (err error) {
	if s.packer, err = flate.NewWriter(nil, flate.BestSpeed); err != nil {
		return err
	}
	if s.file, err = os.CreateTemp("", "postern-archive-"); err != nil {
		return err
	}
	// With no name, it is gone even if this process is killed. Where an open file cannot be removed, close does it.
	_ = os.Remove(s.file.Name())
	s.space, s.places = spoolSpace.Lease(), map[string]place{}
	return nil
}

func (s *spool) write(ctx context.Context, name string, content io.Reader) error {
	if s.file == nil {
		if err := s.open(); err != nil {
			return err
		}
	}
	s.packed.Reset()
	s.packer.Reset(&s.packed)
	if _, err := io.Copy(s.packer, content); err != nil {
		return err
	}
	if err := s.packer.Close(); err != nil {
		return err
	}

	length := int64(s.packed.Len())
	if s.space.Grow(ctx, length) != nil {
		return fault.Overloaded.Errorf("other repositories' archives fill the temporary folder; try again")
	}
	s.places[name] = place{offset: s.size, length: length}
	s.size += length
	_, err := s.packed.WriteTo(s.file)
	return err
}

func (s *spool) has(name string) bool { return s.places[name] != place{} }

func (s *spool) read(name string) ([]byte, error) {
	at := s.places[name]
	data, err := io.ReadAll(flate.NewReader(io.NewSectionReader(s.file, at.offset, at.length)))
	if err != nil {
		return nil, fmt.Errorf("%s: read it back from the temporary folder: %w", name, err)
	}
	return data, nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is needed any more.
		_ = os.Remove(s.file.Name())
		s.space.Release()
	}
}
