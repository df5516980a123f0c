package document

import (
	"bytes"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// PositionInField finds a character of a string field in the file, however the string is quoted, indented or folded.
// The offset counts characters from 0. For a field that the file lacks it gives column 1 of the nearest parent's line.
func (d Document) PositionInField(field string, offset int) (line, column int) {
	node := d.node
	for _, segment := range splitField(field) {
		_, node = step(node, segment, 0)
	}
	if node != nil && node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node == nil || node.Kind != yaml.ScalarNode {
		return d.LineOfField(field), 1
	}

	line, column = node.Line, node.Column
	if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		line, column = line+1, 1
	}
	value := []rune(node.Value)
	wanted := visible(value)
	// An offset at a space, or past the end, stands for the next character, or the last.
	index := min(len(visible(value[:min(offset, len(value))])), len(wanted)-1)
	if index < 0 {
		return node.Line, node.Column
	}
	return d.follow(wanted[:index+1], line, column)
}

// follow reads the file from a position until it has met the characters in order, and gives the position of the last.
func (d Document) follow(characters []rune, fromLine, fromColumn int) (line, column int) {
	for text := range bytes.Lines(d.text) {
		line++
		if line < fromLine {
			continue
		}
		for i, character := range bytes.Runes(text) {
			if line == fromLine && i+1 < fromColumn || character != characters[0] {
				continue
			}
			characters = characters[1:]
			if len(characters) == 0 {
				return line, i + 1
			}
		}
	}
	return fromLine, fromColumn
}

// visible drops white space, which is all that folding and indenting change.
func visible(text []rune) []rune {
	var kept []rune
	for _, character := range text {
		if !unicode.IsSpace(character) {
			kept = append(kept, character)
		}
	}
	return kept
}
