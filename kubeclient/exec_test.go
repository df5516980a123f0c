package kubeclient

import "testing"

func FuzzParseExecAnswer(f *testing.F) {
	f.Add(`{"kind": "ExecCredential", "apiVersion": "v", "status": {"token": "t", "expirationTimestamp": "2027-01-01T00:00:00Z"}}`)
	f.Add(`{"kind": "ExecCredential", "apiVersion": "v", "status": {"clientKeyData": "k"}}`)
	f.Add(`{"kind": "ExecCredential", "apiVersion": "v", "status": null}`)
	f.Fuzz(func(t *testing.T, output string) {
		if got, err := parseExecOutput([]byte(output), "v"); err == nil && got.token == "" && got.cert == nil {
			t.Errorf("%s gave an empty credential", output)
		}
	})
}
