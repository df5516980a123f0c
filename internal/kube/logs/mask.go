package logs

import (
	"context"
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
)

const (
	// shortestMasked keeps a value such as "1" from masking half of every line.
	shortestMasked = 4
	maxLineRunes   = 2000
)

// keptByJavaScript undoes the escapes that encodeURIComponent does not make.
var keptByJavaScript = strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*")

// masker gives the function that makes a text safe to show.
func (r Reader) masker(ctx context.Context) (show func(string) string, err error) {
	secrets, err := list[*corev1.Secret](ctx, r, kubeclient.Secrets)
	if err != nil {
		return nil, err
	}
	values := slices.Clone(r.Hidden)
	for _, secret := range secrets {
		for _, value := range secret.Data {
			values = append(values, string(value))
		}
	}
	mask := masking(values)
	return func(text string) string { return asText(mask(text)) }, nil
}

func masking(values []string) func(string) string {
	spellings := map[string]any{}
	for _, value := range values {
		for _, spelling := range spellingsOf(value) {
			if len(spelling) >= shortestMasked && len(spelling) <= maxRawLine {
				spellings[spelling] = base64.StdEncoding.EncodeToString([]byte(spelling))
			}
		}
	}
	return object.RedactorWith(object.Masked, shortestMasked, map[string]any{"data": spellings})
}

// spellingsOf gives the ways in which programs print a value. A log is masked line by line, so each of the value's lines counts.
func spellingsOf(value string) []string {
	if len(strings.TrimSpace(value)) < shortestMasked {
		return nil
	}
	parts := strings.Split(value, "\n")
	// A driver that is given a URL prints its password in a form of its own.
	if address, err := url.Parse(strings.TrimSpace(value)); err == nil {
		password, _ := address.User.Password()
		parts = append(parts, password)
	}

	spellings := append(withinBase64(strings.TrimSpace(value)), value)
	for _, part := range parts {
		if part = strings.TrimSpace(part); len(part) >= shortestMasked {
			spellings = append(spellings, escapes(part)...)
		}
	}
	return spellings
}

// escapes gives a text as it is, and as the common libraries escape it for a URL or for JSON.
func escapes(text string) []string {
	query := url.QueryEscape(text)
	percent := strings.ReplaceAll(query, "+", "%20")
	quoted := strconv.QuoteToASCII(text)
	ascii := quoted[1 : len(quoted)-1]
	return []string{
		text, query, percent, url.PathEscape(text), url.User(text).String(),
		keptByJavaScript.Replace(percent),
		strings.ReplaceAll(percent, "%2F", "/"), // Python's quote
		ascii,                                   // Python's JSON
		strings.ReplaceAll(ascii, "/", `\/`),    // PHP's
	}
}

// withinBase64 gives what a value comes to within a longer text in base64, such as a Basic login, at each of three offsets.
// The characters at either end, which depend on the neighbouring bytes, are left off.
func withinBase64(value string) (spellings []string) {
	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), value...))
		first, end := base64.RawStdEncoding.EncodedLen(offset), (offset+len(value))*8/6
		spellings = append(spellings, encoded[first:end])
	}
	return spellings
}

// asText spells out the characters that could steer a terminal or reorder a page, and cuts a long line.
func asText(raw string) string {
	var text strings.Builder
	for index, r := range []rune(raw) {
		switch {
		case index == maxLineRunes:
			return text.String() + "…"
		case r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			text.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			text.WriteRune(r)
		}
	}
	return text.String()
}
