package forge

import (
	"strings"
	"testing"
)

func TestADescriptionNamesThePullRequestsThatItDependsOn(t *testing.T) {
	t.Parallel()
	for description, want := range map[string]string{
		"Adds a cart.\r\n\r\nDepends-On: acme/api#34\r\n":                     "acme/api#34",
		"- depends on https://github.com/acme/api/pull/34/files, #7":          "acme/api#34 acme/shop#7",
		"Depends-On: https://git.example.com/a/b/api/-/merge_requests/5":      "a/b/api#5",
		"Depends on a/b/api!5\nDepends on a/b/api!5":                          "a/b/api#5",
		"Fixes acme/api#34, which depends on acme/api#35":                     "",
		"<!--\nDepends-On: acme/api#1\n-->\n```\nDepends-On: acme/api#2\n```": "",
		"Depends-On: acme/api#0 acme/api#12345678901 ../..#3":                 "",
	} {
		if got := strings.Join(dependsOn("acme/shop", description), " "); got != want {
			t.Errorf("%q names %q, want %q", description, got, want)
		}
	}
}
