package manual

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/fault/must"
)

// stepsIn parses a page in which ' stands for a backquote.
func stepsIn(t *testing.T, page string) []Step {
	t.Helper()
	return must.Get(parse([]byte(strings.ReplaceAll(page, "'", "`"))))(t)
}

func TestAPageSaysWhatToDoWithEachBlock(t *testing.T) {
	got := stepsIn(t, `1. Save this
   as 'a/b.yaml':
   '''yaml
   a:
     b: c
   '''
2. Start it, and leave it running:

   '''console
   $ serve \
       --fast
   ready
   '''

After a few seconds:

'''console
$ one
$ two
2
'''

'''yaml
only: an illustration
'''
`)
	want := []Step{
		{Line: 4, File: "a/b.yaml", Text: "a:\n  b: c\n"},
		{Line: 10, Text: "serve \\\n    --fast\n", Output: "ready\n", Running: true},
		{Line: 18, Text: "one\n", Repeat: true},
		{Line: 18, Text: "two\n", Output: "2\n", Repeat: true},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOutputMustBeWhatThePageShows(t *testing.T) {
	for _, c := range []struct {
		page, printed string
		want          bool
	}{
		{"a\n\nb\n", "\na  \nb", true},
		{"port ...\n", "port 80\n", true},
		{"a\n...\nd\n", "a\nb\nc\nd\n", true},
		{"a\n...\nd\n", "a\nd\n", true},
		{"a ... d\n", "a b\nc d\n", false},
		{"a\n", "a\nb\n", false},
		{"b\n", "a\nb\n", false},
		{"a.c\n", "abc\n", false},
		{"", "a warning\n", false},
	} {
		if got := shows(c.page, c.printed); got != c.want {
			t.Errorf("shows(%q, %q) = %t", c.page, c.printed, got)
		}
	}
}

func TestAReaderKeepsWhatATerminalWould(t *testing.T) {
	t.Parallel()
	reader := NewReader(t)
	reader.Follow(t, stepsIn(t, `'''sh
mkdir below && cd below
word=kept
'''

Save this as 'note':

'''text
saved
'''

Leave it running:

'''console
$ echo "export PASTED=yes"; sleep 1000
export PASTED=yes
'''

'''console
$ cat ../below/note; echo $word $PASTED >&2; false
saved
kept yes
$ echo $?
1
'''
`)...)

	for _, wrong := range []Step{{Text: "echo a", Output: "b\n"}, {Text: "false"}, {Text: "false", Output: anyOutput}} {
		if reader.try(t, wrong) == nil {
			t.Errorf("%+v passed", wrong)
		}
	}
}
