package generated

import (
	"slices"
	"strings"

	"postern.dev/postern/internal/document/lazy"
)

// minShared is the least text that two renders must share for it to count as written. Less can be chance.
const minShared = 3

// token matches a PEM block, a word, or any other character.
var token = lazy.Regexp(`(?s)-----BEGIN [A-Z ]+-----.*?-----END [A-Z ]+-----|[A-Za-z0-9]+|.`)

// A pattern is a line as written and generated text in turn. It begins and ends with written text, which may be empty.
type pattern []string

// patternsOf compares two renders of one text, and gives the first as a pattern for each line.
func patternsOf(first, second string) []pattern {
	a, b := lines(first), lines(second)
	if len(a) != len(b) {
		a, b = [][]string{slices.Concat(a...)}, [][]string{slices.Concat(b...)}
	}
	patterns := make([]pattern, len(a))
	for i := range a {
		patterns[i] = patternOf(a[i], b[i])
	}
	if !slices.ContainsFunc(patterns, pattern.hasWrittenText) {
		return []pattern{{"", first, ""}}
	}
	return patterns
}

func (p pattern) hasWrittenText() bool {
	for i := 0; i < len(p); i += 2 {
		if len(strings.TrimSpace(p[i])) >= minShared {
			return true
		}
	}
	return false
}

// lines splits a text into lines of tokens. A line has its line break, and a PEM block is within one.
func lines(text string) [][]string {
	all := [][]string{nil}
	for _, word := range token().FindAllString(text, -1) {
		last := len(all) - 1
		all[last] = append(all[last], word)
		if word == "\n" {
			all = append(all, nil)
		}
	}
	return all
}

func patternOf(a, b []string) pattern {
	if slices.Equal(a, b) {
		return pattern{strings.Join(a, "")}
	}
	shortest := min(len(a), len(b))
	start, end := 0, 0
	for start < shortest && a[start] == b[start] {
		start++
	}
	for start+end < shortest && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}

	p := pattern{strings.Join(a[:start], ""), ""}
	shared := ""
	for i := start; i < len(a)-end; i++ {
		if len(a) == len(b) && a[i] == b[i] {
			shared += a[i]
			continue
		}
		if len(shared) >= minShared {
			p = append(p, shared, "")
			shared = ""
		}
		p[len(p)-1] += shared + a[i]
		shared = ""
	}
	p = append(p, strings.Join(a[len(a)-end:], ""))
	return p.withoutChanceEnds()
}

// withoutChanceEnds counts a short beginning or end as generated.
func (p pattern) withoutChanceEnds() pattern {
	last := len(p) - 1
	if len(p[0]) < minShared {
		p[0], p[1] = "", p[0]+p[1]
	}
	if end := strings.TrimSuffix(p[last], "\n"); len(end) < minShared {
		p[last-1], p[last] = p[last-1]+end, p[last][len(end):]
	}
	return p
}

// generated lists the generated parts.
func (p pattern) generated() (parts []string) {
	for i := 1; i < len(p); i += 2 {
		parts = append(parts, p[i])
	}
	return parts
}

// match gives what a line has in the place of each generated part, or nil if its written text is another.
func (p pattern) match(line string) []string {
	rest, found := strings.CutPrefix(line, p[0])
	rest, ends := strings.CutSuffix(rest, p[len(p)-1])
	if !found || !ends {
		return nil
	}
	var parts []string
	for i := 2; i < len(p)-1; i += 2 {
		var part string
		if part, rest, found = strings.Cut(rest, p[i]); !found {
			return nil
		}
		parts = append(parts, part)
	}
	return append(parts, rest)
}

// findNear looks for one generated part in a text whose written parts have been edited. It takes the word of the same length
// that follows the longest stretch of the same text, such as "postgres://app:".
func (p pattern) findNear(index int, text string) string {
	before, part := p[2*index], p[2*index+1]
	word := token().FindString(part)
	if len(word) < minShared {
		return ""
	}
	best, longest := "", minShared-1
	for _, at := range token().FindAllStringIndex(text, -1) {
		if at[1]-at[0] != len(word) || at[0]+len(part) > len(text) {
			continue
		}
		if shared := commonSuffix(before, text[:at[0]]); shared > longest {
			best, longest = text[at[0]:at[0]+len(part)], shared
		}
	}
	return best
}

func commonSuffix(a, b string) (length int) {
	for length < min(len(a), len(b)) && a[len(a)-1-length] == b[len(b)-1-length] {
		length++
	}
	return length
}
