package policies

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"postern.dev/postern/internal/fault"
)

const (
	downloadTimeout = 30 * time.Second
	settleTime      = 50 * time.Millisecond
	maxRereads      = 10
	// A cached archive is only trusted to be current for one refresh interval. After that its tag still saves a download.
	cachedArchiveLife   = 24 * time.Hour
	cachedArchiveFormat = 1
)

// A feed follows one source.
type feed struct {
	source
	options *Options

	serving *Bundle // in the current set
	latest  *Bundle // the newest that verified and parsed, which may not compile
	tag     string  // of latest
	checked time.Time
	err     error
	// downloaded is latest's archive, until it has been shared.
	downloaded []byte
	// settled and readTook are the digest and the duration of the last local read.
	settled  [sha256.Size]byte
	readTook time.Duration
}

func (f *feed) interval() time.Duration {
	if f.remote != nil {
		return f.options.Refresh
	}
	// A source so large that reading it is real work is read less often.
	return min(f.options.Refresh, max(localRefresh, 20*f.readTook))
}

func (f *feed) due(now time.Time) bool {
	return f.latest == nil || !f.isBuiltin() && now.Sub(f.checked) >= f.interval()
}

// poll brings latest up to date, or leaves it alone and sets err.
func (f *feed) poll(ctx context.Context) {
	f.checked = f.options.Now()
	if f.remote != nil {
		f.err = f.pollRemote(ctx)
		return
	}
	files, err := f.readSettled()
	if f.err = f.named(fault.Invalid, err); err == nil {
		f.err = f.accept(ctx, files)
	}
}

// readSettled reads changed files until they stop changing. Caught in the middle of
// a save, a file of constraints is empty, which is valid and enforces nothing.
func (f *feed) readSettled() (Files, error) {
	started := time.Now()
	files, err := f.local()
	if f.readTook = time.Since(started); err != nil || f.latest == nil {
		f.settled = files.digest()
		return files, err
	}
	for range maxRereads {
		digest := files.digest()
		if digest == f.settled {
			return files, nil
		}
		f.settled = digest
		time.Sleep(settleTime)
		if files, err = f.local(); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("its files keep changing")
}

func (f *feed) pollRemote(ctx context.Context) error {
	if f.latest == nil {
		if cached, ok := f.cached(ctx); ok && f.acceptArchive(ctx, cached.Archive, cached.Tag) == nil {
			if age := f.checked.Sub(cached.Checked); age >= 0 && age < f.interval() {
				f.checked = cached.Checked
				return nil
			}
		}
	}
	bounded, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	archive, tag, err := f.remote.download(bounded, f.tag)
	if err != nil {
		return f.named(fault.Unavailable, err)
	}
	if archive == nil {
		return nil
	}
	if err := f.acceptArchive(ctx, archive, tag); err != nil {
		return err
	}
	f.downloaded = archive
	return nil
}

func (f *feed) acceptArchive(ctx context.Context, archive []byte, tag string) error {
	files, err := ReadArchive(archive)
	if err != nil {
		return f.named(fault.Invalid, err)
	}
	if err := f.accept(ctx, files); err != nil {
		return err
	}
	f.tag = tag
	return nil
}

func (f *feed) accept(ctx context.Context, files Files) error {
	if f.latest != nil && f.latest.digest == files.digest() {
		return nil
	}
	if !f.isBuiltin() {
		if err := f.options.Verification.verify(ctx, files); err != nil {
			return f.named(fault.Invalid, err)
		}
	}
	bundle, err := ParseBundle(f.name, files)
	if err != nil {
		return err
	}
	if bundle.isEmpty() {
		return f.named(fault.Invalid, errors.New("it holds no Rego, data, template, constraint or exception"))
	}
	f.latest = bundle
	return nil
}

func (f *feed) named(kind fault.Kind, err error) error {
	if err == nil {
		return nil
	}
	if fault.KindOf(err) == fault.TooLarge {
		kind = fault.TooLarge
	}
	return kind.Errorf("policies %s: %w", f.name, err)
}

type cachedArchive struct {
	Format  int       `json:"format"`
	Tag     string    `json:"tag"`
	Checked time.Time `json:"checked"`
	Archive []byte    `json:"archive"`
}

func (f *feed) cacheKey() string { return fmt.Sprintf("bundle:%x", sha256.Sum256([]byte(f.address))) }

func (f *feed) cached(ctx context.Context) (cached cachedArchive, ok bool) {
	data, ok := f.options.Cache.Get(ctx, f.cacheKey())
	return cached, ok && json.Unmarshal(data, &cached) == nil && cached.Format == cachedArchiveFormat
}

// share offers other processes a download, once it is known to compile.
func (f *feed) share(ctx context.Context) {
	archive := f.downloaded
	if f.downloaded = nil; archive == nil || f.options.Cache == nil {
		return
	}
	if data, err := json.Marshal(cachedArchive{cachedArchiveFormat, f.tag, f.checked, archive}); err == nil {
		f.options.Cache.Set(ctx, f.cacheKey(), data, cachedArchiveLife)
	}
}
