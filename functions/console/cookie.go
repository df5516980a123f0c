package console

import (
	"net/http"
	"strings"
	"time"

	"postern.dev/postern/functions"
)

const (
	sessionCookie = "console"
	signInCookie  = "sign-in"

	// maxCookieBytes leaves room for the name in the 4096 that a browser keeps.
	maxCookieBytes = 3900
)

type cookie struct {
	name   string
	secure bool
}

// cookie prefixes a secure one's name. A browser takes such a cookie only from this very host, so a preview on a sibling
// domain cannot plant it.
func (c *console) cookie(purpose string, secure bool) cookie {
	name := string(c.options.Module) + "-" + purpose
	if secure {
		name = "__Host-" + name
	}
	return cookie{name: name, secure: secure}
}

// usesTLS reports whether the console is known to be opened over HTTPS. Then no cookie without the prefix counts.
func (c *console) usesTLS() bool { return strings.HasPrefix(c.options.URL, "https://") }

func (k cookie) values(r *pageRequest) (values []string) {
	for _, sent := range (&http.Request{Header: r.call.Header}).CookiesNamed(k.name) {
		values = append(values, sent.Value)
	}
	return values
}

func (k cookie) read(r *pageRequest) string {
	if values := k.values(r); len(values) > 0 {
		return values[0]
	}
	return ""
}

// set with a negative lifetime drops the cookie.
func (k cookie) set(response functions.Response, value string, lifetime time.Duration) functions.Response {
	sent := http.Cookie{
		Name: k.name, Value: value, Path: "/", MaxAge: int(lifetime / time.Second),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: k.secure,
	}
	response.Header.Set("Set-Cookie", sent.String())
	return response
}
