package clip_test

import (
	"testing"

	"postern.dev/postern/internal/document/clip"
)

func TestOnlyTextOverTheLimitIsCutAndNoCharacterIsSplit(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{clip.Bytes("héllo", 6), "héllo"},
		{clip.Bytes("héllo", 5), "héll…"},
		{clip.Bytes("héllo", 2), "h…"},
		{clip.Runes("héllo", 5), "héllo"},
		{clip.Runes("héllo", 3), "hé…"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
