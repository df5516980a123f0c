package events

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/preview"
)

const (
	older  = "1111111aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	newest = "2222222bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
)

func TestTheCommentHasASectionForEachPreview(t *testing.T) {
	expiry := time.Date(2027, 1, 2, 13, 4, 0, 0, time.FixedZone("", 3600))
	got := renderComment(map[string]previewStatus{
		"docs": {Phase: skipped},
		"shop": {
			Commit: newest, Phase: ready, Warnings: messagesOf("Deployment/web: [team] name a team"),
			Live: liveEnvironment{ID: "shop-12-5f3a9c", Commit: newest, URL: "https://pr-12.example.com", ExpiresAt: expiry},
		},
		"admin": {
			Commit: newest, Phase: refused, Reasons: messagesOf("a.yaml:3: no kind"),
			Live: liveEnvironment{ID: "shop-12-0b77e1", Commit: older},
		},
	})
	want := strings.ReplaceAll(`### ❌ Preview 'admin' was refused

Nothing of '2222222' was deployed:

- 'a.yaml:3: no kind'

An earlier commit is still deployed:

Commit '1111111' · environment 'shop-12-0b77e1'

### ✅ Preview 'shop' is ready

**<https://pr-12.example.com>**

Commit '2222222' · environment 'shop-12-5f3a9c' · expires 2 Jan 2027, 12:04 UTC

The policies warn:

- 'Deployment/web: [team] name a team'
`, "'", "`")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheCommentDoesNotOfferAPushToWakeAPinnedPreview(t *testing.T) {
	for _, pinned := range []bool{false, true} {
		got := renderComment(map[string]previewStatus{"shop": {Phase: asleep, Live: liveEnvironment{ID: "shop-12-5f3a9c", Pinned: pinned}}})
		if strings.Contains(got, "A push or") == pinned || !strings.Contains(got, "`/postern wake`") {
			t.Errorf("pinned is %t, and the comment:\n%s", pinned, got)
		}
	}
}

func TestTheCommentShowsAnEnvironmentsHostsAndWarnings(t *testing.T) {
	status := previewStatus{Commit: newest}.withEnvironment(preview.Environment{
		ID: "shop-12-5f3a9c", Vars: map[string]string{"sha": newest},
		Observation: preview.Observation{Status: preview.Ready, URL: new("https://a.example.com")},
		Hosts:       []string{"a.example.com", "b.example.com"}, Warnings: []string{"Role/@all: narrowed"},
	})
	const want = "Its other hosts:\n\n- `b.example.com`\n\n⚠️ Worth a second look:\n\n- `Role/@all: narrowed`\n"
	if got := renderComment(map[string]previewStatus{"shop": status}); !strings.HasSuffix(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestTheCommentAlwaysFits(t *testing.T) {
	var findings []string
	for range 1000 {
		findings = append(findings, strings.Repeat("語", 5000))
	}
	failure := previewStatus{Commit: newest, Phase: refused, Reasons: messagesOf(findings...)}
	for count, want := range map[int]string{1: "- 985 more", 8: "- 997 more", 100: "- 1000 more", 1000: "too many previews"} {
		previews := map[string]previewStatus{}
		for i := range count {
			previews[fmt.Sprint(i)] = failure
		}
		if got := renderComment(previews); len(got) > maxCommentBytes || !strings.Contains(got, want) {
			t.Errorf("%d previews: want %q within the limit, got %d bytes", count, want, len(got))
		}
	}
}

func TestSafeURL(t *testing.T) {
	for given, want := range map[string]string{
		"https://pr-1.example.com:8443/a?b=c": "https://pr-1.example.com:8443/a?b=c",
		"http://example.com/?q=> @all <b>":    "http://example.com/?q=%3E%20@all%20%3Cb%3E",
		"https://example.com@other.example":   "",
		"javascript:alert(1)":                 "",
		"https://example.com/\n/merge":        "",
		"example.com":                         "",
	} {
		if got := safeURL(given); got != want {
			t.Errorf("%q: want %q, got %q", given, want, got)
		}
	}
}

// A code span ends at the first run of backticks as long as the one that opened it.
func FuzzCodeStaysInItsSpan(f *testing.F) {
	for _, seed := range []string{
		"", "plain", "`", "a `` @everyone ``` b`", "x\n\n/merge\r/close", "<!-- \u202e\u2028 -->", "\xff", strings.Repeat("`", 999),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		span := code(text)
		fence := span[:len(span)-len(strings.TrimLeft(span, "`"))]
		inside, closed := strings.CutSuffix(span[len(fence):], fence)
		hidden := strings.ContainsFunc(inside, func(r rune) bool { return !unicode.IsGraphic(r) })
		if fence == "" || !closed || inside == "" || strings.Contains(inside, fence) || strings.HasSuffix(inside, "`") || hidden {
			t.Errorf("%q gave %q", text, span)
		}
	})
}
