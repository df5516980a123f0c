package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"postern.dev/postern/internal/fault/must"
)

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(buffer []byte) (int, error) { return f(buffer) }

func TestProgressIsNotDrawnWhileSomebodyMayBeTyping(t *testing.T) {
	t.Parallel()
	for typed, want := range map[bool]int{true: 0, false: 1} {
		synctest.Test(t, func(t *testing.T) {
			p := &progress{terminal: new(strings.Builder)}
			defer p.end()
			drawnOver := 0
			input := &sharedInput{progress: p, typed: typed, stream: readerFunc(func([]byte) (int, error) {
				time.Sleep(time.Second)
				p.mutex.Lock()
				defer p.mutex.Unlock()
				if p.drawn != "" {
					drawnOver++
				}
				return 0, nil
			})}

			p.show("reading")
			for range 2 {
				time.Sleep(time.Second)
				must.Get(input.Read(nil))(t)
			}
			if drawnOver != want {
				t.Errorf("typed is %t: it was drawn during %d reads, want %d", typed, drawnOver, want)
			}
		})
	}
}
