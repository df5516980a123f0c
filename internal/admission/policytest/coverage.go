package policytest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"postern.dev/postern/policies"
)

// Coverage says how much of the policies the tests reached, in lines that hold an expression or the head of a rule.
type Coverage struct {
	Count
	Files []FileCoverage `json:"files"`
}

// A Count is some lines, and how many of them were reached.
type Count struct {
	Lines   int     `json:"lines"`
	Covered int     `json:"covered"`
	Percent float64 `json:"percent"`
}

func (c *Count) add(covered bool) {
	c.Lines++
	if covered {
		c.Covered++
	}
	c.Percent = float64(1000*c.Covered/c.Lines) / 10 // rounded down, so that 100 means all
}

// FileCoverage is the coverage of one file.
type FileCoverage struct {
	File string `json:"file"`
	Count
	Uncovered []int `json:"uncovered,omitempty"`
}

// UncoveredText writes neighbouring lines as a range, such as "4, 9-11".
func (f FileCoverage) UncoveredText() string {
	var ranges []string
	for lines := f.Uncovered; len(lines) > 0; {
		length := 1
		for length < len(lines) && lines[length] == lines[0]+length {
			length++
		}
		text := strconv.Itoa(lines[0])
		if length > 1 {
			text = fmt.Sprintf("%d-%d", lines[0], lines[length-1])
		}
		ranges, lines = append(ranges, text), lines[length:]
	}
	return strings.Join(ranges, ", ")
}

// declare has the policies of a set count towards the coverage, if that is being measured.
func declare(ctx context.Context, set *policies.Set) {
	if trace := policies.TraceOf(ctx); trace != nil {
		trace.Coverage.DeclarePolicies(set.Policies)
	}
}

// summarize leaves out the tests themselves, and the built-in policies unless they are all that is being tested.
func summarize(reached *policies.Coverage, paths []string) *Coverage {
	isBuiltin := func(name string) bool { return strings.HasPrefix(name, builtinPrefix) }
	onlyBuiltin := !slices.ContainsFunc(paths, func(name string) bool { return !isBuiltin(name) })

	coverage, files := &Coverage{Files: []FileCoverage{}}, reached.Lines()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(strings.ToLower(name), "_test.rego") || isBuiltin(name) && !onlyBuiltin {
			continue
		}
		file := FileCoverage{File: name}
		for _, line := range slices.Sorted(maps.Keys(files[name])) {
			covered := files[name][line]
			file.add(covered)
			coverage.add(covered)
			if !covered {
				file.Uncovered = append(file.Uncovered, line)
			}
		}
		coverage.Files = append(coverage.Files, file)
	}
	return coverage
}
