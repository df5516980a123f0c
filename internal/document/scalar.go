package document

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const textStyles = yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle | yaml.LiteralStyle | yaml.FoldedStyle

// A float64 keeps any decimal of up to this many digits.
const floatDigits = 15

var decimal = regexp.MustCompile(`^([-+]?)(?:([0-9]+)\.?([0-9]*)|\.([0-9]+))([eE][-+]?[0-9]+)?$`)

func (c *converter) scalar(node *yaml.Node) (any, error) {
	switch {
	case node.Style&yaml.TaggedStyle != 0:
		return c.tagged(node)
	case node.Style&textStyles != 0:
		return node.Value, nil
	}
	return c.plain(node)
}

func (c *converter) tagged(node *yaml.Node) (any, error) {
	switch node.Tag {
	case "!!null", "!!bool", "!!int", "!!float":
		value, err := c.plain(node)
		if _, isText := value.(string); isText {
			return nil, invalid(c.file, node.Line, "the value is not a %s", node.Tag)
		}
		return value, err
	case "!!binary":
		decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(node.Value), ""))
		if err != nil || !utf8.Valid(decoded) {
			return nil, invalid(c.file, node.Line, "a !!binary value must be the base64 of UTF-8 text")
		}
		return string(decoded), nil
	}
	return node.Value, nil
}

func (c *converter) plain(node *yaml.Node) (any, error) {
	switch node.Value {
	case "", "~", "null", "Null", "NULL":
		return nil, nil
	case "true", "True", "TRUE":
		return true, nil
	case "false", "False", "FALSE":
		return false, nil
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		if c.asKubectl {
			return true, nil
		}
	case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		if c.asKubectl {
			return false, nil
		}
	case ".nan", ".NaN", ".NAN", ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF", "-.inf", "-.Inf", "-.INF":
		return nil, invalid(c.file, node.Line, "JSON has no number %s; quote it", node.Value)
	}
	if value, ok := number(node.Value); ok {
		return value, nil
	}
	return node.Value, nil
}

// number reads YAML 1.1's numbers: 0644, 0x1F and 1_000 as well as JSON's.
func number(text string) (any, bool) {
	if !strings.ContainsAny(text[:1], "0123456789+-.") {
		return nil, false
	}
	text = strings.ReplaceAll(text, "_", "")
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return n, true
	}
	if n, err := strconv.ParseUint(text, 0, 64); err == nil {
		return json.Number(strconv.FormatUint(n, 10)), true
	}
	parts := decimal.FindStringSubmatch(text)
	if parts == nil {
		return nil, false
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return nil, false // Out of range, as the commit 1e10234 is.
	}
	sign, whole, fraction, exponent := parts[1], parts[2], parts[3]+parts[4], parts[5]
	switch {
	case len(strings.Trim(whole+fraction, "0")) > floatDigits, fraction+exponent == "" && math.Abs(f) >= 1<<53:
		return exactNumber(sign, whole, fraction, exponent), true
	case f == math.Trunc(f) && math.Abs(f) < 1<<53:
		return int64(f), true
	}
	return f, true
}

// exactNumber spells a decimal as JSON requires.
func exactNumber(sign, whole, fraction, exponent string) json.Number {
	whole = cmp.Or(strings.TrimLeft(whole, "0"), "0")
	if fraction != "" {
		fraction = "." + fraction
	}
	return json.Number(strings.TrimPrefix(sign, "+") + whole + fraction + exponent)
}
