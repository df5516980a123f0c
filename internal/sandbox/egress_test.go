package sandbox

import (
	"context"
	"errors"
	"net/netip"
	"testing"
)

func TestEveryAddressLeadsToLoopbackOrNowhere(t *testing.T) {
	proxy := egress{route: func(_ context.Context, address netip.AddrPort) (int, error) {
		if address.String() == "192.0.2.1:8080" {
			return 4000, nil
		}
		return 0, errors.New("no route")
	}}
	for target, want := range map[string]string{
		"127.0.0.1:9443":            "127.0.0.1:9443",
		"[::1]:9443":                "[::1]:9443",
		"localhost:9443":            "127.0.0.1:9443",
		"192.0.2.1:8080":            "127.0.0.1:4000",
		"192.0.2.1:8081":            "",
		"webhook.invalid:443":       "",
		"localhost.example.invalid": "",
		"":                          "",
	} {
		got, err := proxy.resolve(t.Context(), target)
		if (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%q leads to %q, %v; want %q", target, got, err, want)
		}
	}
}
