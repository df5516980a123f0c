package kyverno

import (
	"crypto/rand"
	"fmt"
	"math/big"
	"regexp/syntax"
)

const (
	maxRandomLength = 4096
	// openRepeats is how often *, + and {n,} may repeat beyond their minimum.
	openRepeats = 32
)

// randomText makes a text that a regular expression matches. Policies make passwords so, hence crypto/rand.
func randomText(pattern string) (string, error) {
	expression, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return "", err
	}
	text := appendRandom(nil, expression)
	if len(text) > maxRandomLength {
		return "", fmt.Errorf("random: the text would be longer than %d characters", maxRandomLength)
	}
	return string(text), nil
}

func appendRandom(text []rune, expression *syntax.Regexp) []rune {
	switch expression.Op {
	case syntax.OpLiteral:
		return append(text, expression.Rune...)
	case syntax.OpCharClass:
		return append(text, randomRune(expression.Rune))
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return append(text, randomRune([]rune{' ', '~'}))
	case syntax.OpAlternate:
		return appendRandom(text, expression.Sub[randomBelow(len(expression.Sub))])
	}
	for range randomRepeats(expression) {
		for _, part := range expression.Sub {
			if len(text) <= maxRandomLength {
				text = appendRandom(text, part)
			}
		}
	}
	return text
}

func randomRepeats(expression *syntax.Regexp) int {
	switch expression.Op {
	case syntax.OpQuest:
		return randomBelow(2)
	case syntax.OpStar:
		return randomBelow(openRepeats + 1)
	case syntax.OpPlus:
		return 1 + randomBelow(openRepeats+1)
	case syntax.OpRepeat:
		if expression.Max < 0 {
			return expression.Min + randomBelow(openRepeats+1)
		}
		return expression.Min + randomBelow(expression.Max-expression.Min+1)
	}
	return 1
}

// randomRune picks evenly from ranges, which are pairs of a first and a last rune.
func randomRune(ranges []rune) rune {
	var size rune
	for i := 0; i < len(ranges); i += 2 {
		size += ranges[i+1] - ranges[i] + 1
	}
	pick := rune(randomBelow(int(max(size, 1))))
	for i := 0; i < len(ranges); i += 2 {
		if ranges[i]+pick <= ranges[i+1] {
			return ranges[i] + pick
		}
		pick -= ranges[i+1] - ranges[i] + 1
	}
	return '?'
}

func randomBelow(limit int) int {
	n, _ := rand.Int(rand.Reader, big.NewInt(int64(limit))) // the system's reader never fails
	return int(n.Int64())
}
