package cache

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseURL(t *testing.T) {
	for raw, want := range map[string]string{
		"redis://cache\n":              "[cache:6379] db=0 : master= sentinel= cluster=false tls=false",
		"rediss://u:p%2Fw@[::1]:1/3":   "[[::1]:1] db=3 u:p/w master= sentinel= cluster=false tls=true",
		"redis+cluster://a:1?addr=b:2": "[a:1 b:2] db=0 : master= sentinel= cluster=true tls=false",
		"redis+sentinel://:p@a/1?master=m&addr=b:2&sentinelPassword=s": "[a:26379 b:2] db=1 :p master=m sentinel=s cluster=false tls=false",
	} {
		o, err := parseURL(raw)
		if err != nil {
			t.Errorf("%q: %v", raw, err)
			continue
		}
		got := fmt.Sprintf("%v db=%d %s:%s master=%s sentinel=%s cluster=%t tls=%t",
			o.Addrs, o.DB, o.Username, o.Password, o.MasterName, o.SentinelPassword, o.IsClusterMode, o.TLSConfig != nil)
		if got != want {
			t.Errorf("%q:\n got %s\nwant %s", raw, got, want)
		}
	}
}

func TestEachNodeIsVerifiedUnderItsOwnName(t *testing.T) {
	o, err := parseURL("rediss+cluster://a:1?addr=b:2")
	if err != nil || o.TLSConfig.ServerName != "" {
		t.Errorf("got %+v, %v", o, err)
	}
}

func TestABadURLIsRefusedWithoutQuotingIt(t *testing.T) {
	for raw, want := range map[string]string{
		"redis://:hunter2/x@cache":           "percent-encode",
		"redis://u:1#hunter2@cache":          "percent-encode",
		"redis://u:1/hunter2@cache":          "database number",
		"redis://u:1?hunter2@cache":          "unknown parameter",
		"hunter2:6379":                       "must begin with",
		"redis+sentinel://:hunter2@a":        "?master=",
		"redis+cluster://:hunter2@a/2":       "only database 0",
		"redis+cluster://:hunter2@a?addr=b":  "HOST:PORT",
		"redis+ring://:hunter2@a":            "unknown topology",
		"rediss://a?skip_verify=true":        "unknown parameter",
		"redis://:hunter2@a?addr=b:1":        "unknown parameter",
		"redis+cluster://a?addr=hunter2%zz1": "malformed query",
	} {
		_, err := Open(Options{URL: raw})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q and no password", raw, err, want)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("rediss://u:p@cache:1/2")
	f.Add("redis+sentinel://a?master=m&addr=b:2")
	f.Add("redis+cluster://[::1]?addr=")
	f.Fuzz(func(t *testing.T, raw string) {
		opts, err := parseURL(raw)
		if err == nil && len(opts.Addrs) > 1 && !opts.IsClusterMode && opts.MasterName == "" {
			t.Errorf("%q names several nodes but no topology", raw)
		}
	})
}
