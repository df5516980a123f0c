package logs

import (
	"context"
	"encoding/base64"
	"net/url"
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

// masker gives the function that makes a text safe to show.
func (r Reader) masker(ctx context.Context) (show func(string) string, err error) {
	secrets, err := list[*corev1.Secret](ctx, r, kubeclient.Secrets)
	if err != nil {
		return nil, err
	}
	spellings := map[string]any{}
	add := func(value string) {
		for _, spelling := range spellingsOf(value) {
			spellings[spelling] = base64.StdEncoding.EncodeToString([]byte(spelling))
		}
	}
	for _, value := range r.Hidden {
		add(value)
	}
	for _, secret := range secrets {
		for _, value := range secret.Data {
			add(string(value))
		}
	}

	mask := object.RedactorWith(object.Masked, shortestMasked, map[string]any{"data": spellings})
	return func(text string) string { return asText(mask(text)) }, nil
}

// spellingsOf gives a value as it is and as it stands in a URL, and each of its lines, since a log is masked line by line.
func spellingsOf(value string) (spellings []string) {
	if len(strings.TrimSpace(value)) < shortestMasked {
		return nil
	}
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= shortestMasked {
			spellings = append(spellings, line, url.QueryEscape(line), url.PathEscape(line))
		}
	}
	return append(spellings, value)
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
