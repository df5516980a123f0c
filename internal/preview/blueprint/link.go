package blueprint

import (
	"maps"
	"slices"
	"strings"

	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/fault"
)

// MaxDependsOn is how many pull requests a request may name.
const MaxDependsOn = 10

var (
	linkNamePattern = lazy.Regexp(`^[A-Za-z][\w-]{0,39}$`)
	numberPattern   = lazy.Regexp(`^[1-9]\d{0,8}$`)
)

// A Link gives an environment the address of another blueprint's, as postern.links.NAME.url and postern.links.NAME.namespace.
type Link struct {
	Blueprint string  `json:"blueprint" doc:"the blueprint of the other environment"`
	NamedOnly bool    `json:"namedOnly,omitempty" doc:"link only to a pull request that is named, and not to one with the same branch name"`
	Fallback  Address `json:"fallback,omitzero" doc:"what to use while there is no such environment; unless set, both variables are empty"`
}

// An Address is where an application is reached, from outside the cluster and from inside.
type Address struct {
	URL       string `json:"url,omitempty" doc:"its URL"`
	Namespace string `json:"namespace,omitempty" doc:"its namespace"`
}

// linkVariables uses the fallback for each link that the request has no address for.
func (b Blueprint) linkVariables(r Request) map[string]string {
	values := map[string]string{}
	for name, link := range b.Links {
		address, found := r.Links[name]
		if !found {
			address = link.Fallback
		}
		values["links."+name+".url"], values["links."+name+".namespace"] = address.URL, address.Namespace
	}
	return values
}

func (b Blueprint) checkLinks(p *fault.Problems) {
	for _, name := range slices.Sorted(maps.Keys(b.Links)) {
		p.Require(linkNamePattern().MatchString(name), "links: %q is not a name of up to 40 letters, digits, '_' and '-'", name)
	}
}

func checkDependsOn(p *fault.Problems, pulls []string) {
	if len(pulls) > MaxDependsOn {
		p.Addf("dependsOn: more than %d", MaxDependsOn)
		return
	}
	for _, pull := range pulls {
		repo, number, _ := strings.Cut(pull, "#")
		p.Require(isRepo(repo) && numberPattern().MatchString(number), "dependsOn: %.80q is not OWNER/NAME#NUMBER", pull)
	}
}
