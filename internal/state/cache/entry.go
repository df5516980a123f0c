package cache

import (
	"fmt"
	"strconv"
	"time"
)

// Entry is a copy of one version of something.
type Entry struct {
	// Version orders the entries of a key. A resourceVersion serves.
	Version uint64
	// Deleted marks a tombstone. It ranks above the value of the same Version,
	// so a deletion carries the version that it removed. At Version 0 it says
	// only that a read found nothing.
	Deleted bool
	// AsOf is when the call that learned this entry began. Its age counts from there.
	AsOf  time.Time
	Value []byte
}

// An encoded entry begins with fixed-width decimal fields: version, deleted,
// as-of and expiry. Comparing the first three as text orders two entries, which
// spares Lua's floating-point numbers a 64-bit version.
const (
	versionLength = 20
	timeLength    = 17 // microseconds since 1970
	orderLength   = versionLength + 1 + timeLength
	headerLength  = orderLength + timeLength
)

func encode(entry Entry, maxAge time.Duration) []byte {
	deleted := 0
	if entry.Deleted {
		deleted = 1
	}
	header := fmt.Appendf(make([]byte, 0, headerLength+len(entry.Value)), "%0*d%d%0*d%0*d",
		versionLength, entry.Version, deleted,
		timeLength, max(entry.AsOf.UnixMicro(), 0),
		timeLength, max(entry.AsOf.Add(maxAge).UnixMicro(), 0))
	return append(header, entry.Value...)
}

func decode(encoded []byte) (entry Entry, expires time.Time, ok bool) {
	if len(encoded) < headerLength {
		return Entry{}, time.Time{}, false
	}
	var fields [4]uint64
	for i, length := range [...]int{versionLength, 1, timeLength, timeLength} {
		field, err := strconv.ParseUint(string(encoded[:length]), 10, 64)
		if err != nil {
			return Entry{}, time.Time{}, false
		}
		fields[i], encoded = field, encoded[length:]
	}
	entry = Entry{Version: fields[0], Deleted: fields[1] != 0, AsOf: time.UnixMicro(int64(fields[2])), Value: encoded}
	return entry, time.UnixMicro(int64(fields[3])), true
}
