package forge

import (
	"cmp"
	"slices"

	"postern.dev/postern/internal/document/lazy"
)

// maxDependsOn is as many as a provision accepts.
const maxDependsOn = 10

const (
	repoName   = `\w[\w.-]{0,49}(?:/[\w.-]{0,24}\w[\w.-]{0,24}){1,4}?`
	pullNumber = `([1-9]\d{0,8})\b`
)

var (
	// Templates for descriptions keep their examples in comments and code.
	notProse      = lazy.Regexp("(?s)<!--.*?-->|```.*?```")
	dependsOnLine = lazy.Regexp(`(?im)^[ \t*-]*depends[- ]on\b(.*)$`)
	pullReference = lazy.Regexp(`https?://[^/\s]+/(` + repoName + `)(?:/pull|/-/merge_requests)/` + pullNumber +
		`|(?:^|[\s,:(\[])(` + repoName + `)?[#!]` + pullNumber)
)

// dependsOn finds the pull requests that a description names on lines such as "Depends-On: acme/api#34".
// It gives each as OWNER/NAME#NUMBER. A bare number is one of repo.
func dependsOn(repo, description string) (pulls []string) {
	for _, line := range dependsOnLine().FindAllStringSubmatch(notProse().ReplaceAllString(description, ""), maxDependsOn) {
		for _, match := range pullReference().FindAllStringSubmatch(line[1], maxDependsOn) {
			pull := cmp.Or(match[1], match[3], repo) + "#" + cmp.Or(match[2], match[4])
			if len(pulls) < maxDependsOn && !slices.Contains(pulls, pull) {
				pulls = append(pulls, pull)
			}
		}
	}
	return pulls
}
