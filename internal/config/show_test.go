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
		address := url.URL{Scheme: "rediss", User: url.UserPassword(user, mark+password+mark), Host: "cache:6379", RawQuery: url.Values{"sentinel_password": {mark + password + mark}}.Encode()}
		encoded, _ := json.Marshal(address.String())
		if masked := maskPassword(string(encoded)); !json.Valid([]byte(masked)) || strings.Contains(masked, mark) && !strings.Contains(user, mark) {
			t.Errorf("%s is shown as %s", encoded, masked)
		}
	})
}
