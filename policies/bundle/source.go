package bundle

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state/cache"
)

const (
	// LocalRefresh is how often files are read again.
	LocalRefresh = time.Second

	downloadTimeout = 30 * time.Second
	settleTime      = 50 * time.Millisecond
	maxRereads      = 10
	// A cached archive is only trusted to be current for one refresh interval. After that its tag still saves a download.
	cachedArchiveLife   = 24 * time.Hour
	cachedArchiveFormat = 1
)

// Options say how a Source is followed.
type Options struct {
	Token        Token
	Verification Verification
	// Refresh is how often a remote source is asked for news.
	Refresh time.Duration
	Cache   *cache.Cache
	Now     func() time.Time
	// Keep chooses documents, as for [Parse].
	Keep func(document.Document) bool
}

// A Source follows one location. It is for one goroutine at a time.
type Source struct {
	// Latest is the newest content that verified and parsed. It may not compile.
	Latest  *Bundle
	Checked time.Time
	// Err is why the last poll failed.
	Err error

	location location
	options  Options
	tag      string // of Latest
	// downloaded is Latest's archive, until it has been shared.
	downloaded []byte
	// settled and readTook are the digest and the duration of the last local read.
	settled  [sha256.Size]byte
	readTook time.Duration
}

// NewSource checks an address, and reads nothing yet.
func NewSource(address string, options Options) (*Source, error) {
	parsed, err := parseLocation(address, options.Token)
	return &Source{location: parsed, options: options}, err
}

// Name is the address without its query, which may be a credential.
func (s *Source) Name() string { return s.location.name }

func (s *Source) interval() time.Duration {
	if s.location.remote != nil {
		return s.options.Refresh
	}
	// A source so large that reading it is real work is read less often.
	return min(s.options.Refresh, max(LocalRefresh, 20*s.readTook))
}

// Due reports whether it is time to poll.
func (s *Source) Due() bool {
	return s.Latest == nil || !s.location.isBuiltin() && s.options.Now().Sub(s.Checked) >= s.interval()
}

// Poll brings Latest up to date, or leaves it alone and sets Err.
func (s *Source) Poll(ctx context.Context) {
	s.Checked = s.options.Now()
	if s.location.remote != nil {
		s.Err = s.pollRemote(ctx)
		return
	}
	files, err := s.readSettled()
	s.Err = s.named(fault.Invalid, err)
	if err == nil {
		s.Err = s.accept(ctx, files)
	}
}

// readSettled reads changed files until they stop changing. Caught in the middle of
// a save, a file of constraints is empty, which is valid and enforces nothing.
func (s *Source) readSettled() (Files, error) {
	started := time.Now()
	files, err := s.location.local()
	s.readTook = time.Since(started)
	if err != nil || s.Latest == nil {
		s.settled = files.digest()
		return files, err
	}
	for range maxRereads {
		digest := files.digest()
		if digest == s.settled {
			return files, nil
		}
		s.settled = digest
		time.Sleep(settleTime)
		if files, err = s.location.local(); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("its files keep changing")
}

func (s *Source) pollRemote(ctx context.Context) error {
	if s.Latest == nil {
		if cached, ok := s.cached(ctx); ok && s.acceptArchive(ctx, cached.Archive, cached.Tag) == nil {
			if age := s.Checked.Sub(cached.Checked); age >= 0 && age < s.interval() {
				s.Checked = cached.Checked
				return nil
			}
		}
	}
	bounded, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	archive, tag, err := s.location.remote.download(bounded, s.tag)
	if err != nil {
		return s.named(fault.Unavailable, err)
	}
	if archive == nil {
		return nil
	}
	if err := s.acceptArchive(ctx, archive, tag); err != nil {
		return err
	}
	s.downloaded = archive
	return nil
}

func (s *Source) acceptArchive(ctx context.Context, archive []byte, tag string) error {
	files, err := ReadArchive(archive)
	if err != nil {
		return s.named(fault.Invalid, err)
	}
	if err := s.accept(ctx, files); err != nil {
		return err
	}
	s.tag = tag
	return nil
}

func (s *Source) accept(ctx context.Context, files Files) error {
	if s.Latest != nil && s.Latest.digest == files.digest() {
		return nil
	}
	if !s.location.isBuiltin() {
		if err := s.options.Verification.verify(ctx, files); err != nil {
			return s.named(fault.Invalid, err)
		}
	}
	bundle, err := Parse(s.location.name, files, s.options.Keep)
	if err != nil {
		return err
	}
	if bundle.IsEmpty() {
		return s.named(fault.Invalid, ErrEmpty)
	}
	s.Latest = bundle
	return nil
}

func (s *Source) named(kind fault.Kind, err error) error {
	if err == nil {
		return nil
	}
	if fault.KindOf(err) == fault.TooLarge {
		kind = fault.TooLarge
	}
	return kind.Errorf("policies %s: %w", s.location.name, err)
}

type cachedArchive struct {
	Format  int       `json:"format"`
	Tag     string    `json:"tag"`
	Checked time.Time `json:"checked"`
	Archive []byte    `json:"archive"`
}

func (s *Source) cacheKey() string {
	return fmt.Sprintf("bundle:%x", sha256.Sum256([]byte(s.location.address)))
}

func (s *Source) cached(ctx context.Context) (cached cachedArchive, ok bool) {
	data, ok := s.options.Cache.Get(ctx, s.cacheKey())
	return cached, ok && json.Unmarshal(data, &cached) == nil && cached.Format == cachedArchiveFormat
}

// Share offers other processes a download, once it is known to compile.
func (s *Source) Share(ctx context.Context) {
	archive := s.downloaded
	s.downloaded = nil
	if archive == nil || s.options.Cache == nil {
		return
	}
	if data, err := json.Marshal(cachedArchive{cachedArchiveFormat, s.tag, s.Checked, archive}); err == nil {
		s.options.Cache.Set(ctx, s.cacheKey(), data, cachedArchiveLife)
	}
}
