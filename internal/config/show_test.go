package config

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
)

func FuzzMaskPassword(f *testing.F) {
	f.Add("", "hunter2")
	f.Add("me", `a@b:c/d"e\`)
	f.Fuzz(func(t *testing.T, user, password string) {
		const mark = "posternsecret"
		query := url.Values{"sentinel_password": {mark + password + mark}}
		address := url.URL{Scheme: "rediss", User: url.UserPassword(user, mark+password+mark), Host: "cache:6379", RawQuery: query.Encode()}
		encoded, _ := json.Marshal(address.String())
		masked := maskPassword(string(encoded))
		if !json.Valid([]byte(masked)) || strings.Contains(masked, mark) && !strings.Contains(user, mark) {
			t.Errorf("%s is shown as %s", encoded, masked)
		}
	})
}
