package certificate

import (
	"bytes"
	"testing"
	"time"
)

func FuzzCleanBundle(f *testing.F) {
	authority, err := NewAuthority("ca", time.Now(), time.Hour)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(authority.KeyPEM)
	f.Add([]byte("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"))
	f.Add([]byte("subject=CN = ca\r\n"))
	f.Fuzz(func(t *testing.T, rest []byte) {
		cleaned := CleanBundle(append(bytes.Clone(authority.CertPEM), rest...))
		hasKey := bytes.Contains(cleaned, []byte("PRIVATE KEY"))
		if !bytes.HasPrefix(cleaned, authority.CertPEM) || hasKey || !bytes.Equal(cleaned, CleanBundle(cleaned)) {
			t.Errorf("got:\n%s", cleaned)
		}
	})
}
