package secret_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"postern.dev/postern/internal/config/secret"
)

func TestALiteralIsRefusedWithoutBeingRepeated(t *testing.T) {
	_, fromFlag := secret.ParseRef("hunter2:x")
	errs := []error{fromFlag}
	for _, text := range []string{`"hunter2"`, `{"value":"hunter2"}`, `{"env":"hunter2","file":"b"}`} {
		errs = append(errs, json.Unmarshal([]byte(text), new(secret.Ref)))
	}
	for i, err := range errs {
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("case %d gave %v", i, err)
		}
	}
}

func FuzzParseRef(f *testing.F) {
	for _, seed := range []string{"env:A", "file:/a:b", "secretsManager:arn:aws:x#key", "env:", ":"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if ref, err := secret.ParseRef(text); err == nil && ref.String() != text {
			t.Errorf("%q came back as %q", text, ref)
		}
	})
}

func wantValues(t *testing.T, resolver *secret.Resolver, ref secret.Ref, want ...string) {
	t.Helper()
	if got, err := resolver.Values(t.Context(), ref); !slices.Equal(got, want) || (err != nil) != (len(want) == 0) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestAFileRotatesWithOverlapAndIsRevokedByRemoval(t *testing.T) {
	now := time.Now()
	resolver, ref := &secret.Resolver{Now: func() time.Time { return now }}, secret.Ref{File: filepath.Join(t.TempDir(), "token")}
	for _, step := range []struct {
		text string
		want []string
	}{{"\ufeffold\r\n", []string{"old"}}, {"new\r\n\r\nold", []string{"new", "old"}}, {" \n", nil}, {"newer", []string{"newer"}}} {
		if err := os.WriteFile(ref.File, []byte(step.text), 0o600); err != nil {
			t.Fatal(err)
		}
		wantValues(t, resolver, ref, step.want...)
		now = now.Add(time.Minute)
	}
	if err := os.Remove(ref.File); err != nil {
		t.Fatal(err)
	}
	wantValues(t, resolver, ref)
}

func TestSecretsManagerOverlapsVersionsAndBridgesAnOutage(t *testing.T) {
	const elsewhere = "arn:aws:secretsmanager:us-east-2:111122223333:secret:hub-AbCdEf"
	var down, deleted atomic.Bool
	standIn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ SecretID, VersionStage string }
		switch err := json.NewDecoder(r.Body).Decode(&asked); {
		case down.Load() || err != nil:
			w.WriteHeader(http.StatusInternalServerError)
		case deleted.Load():
			http.Error(w, `{"__type":"InvalidRequestException"}`, http.StatusBadRequest)
		case asked.SecretID == elsewhere && strings.Contains(r.Header.Get("Authorization"), "/us-east-2/secretsmanager/"):
			fmt.Fprint(w, `{"SecretString":"from afar"}`)
		case asked.SecretID != "tokens":
			http.Error(w, `{"__type":"ResourceNotFoundException"}`, http.StatusBadRequest)
		default:
			fmt.Fprintf(w, `{"SecretString":%q}`, `{"api":"`+asked.VersionStage+`"}`)
		}
	}))
	defer standIn.Close()
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": standIn.URL, "AWS_REGION": "eu-west-1",
		"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_MAX_ATTEMPTS": "1",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "",
	} {
		t.Setenv(name, value)
	}
	now := time.Now()
	resolver, ref := &secret.Resolver{Now: func() time.Time { return now }}, secret.Ref{SecretsManager: "tokens#api"}

	wantValues(t, resolver, secret.Ref{SecretsManager: elsewhere}, "from afar", "from afar")
	wantValues(t, resolver, secret.Ref{SecretsManager: "missing"})
	wantValues(t, resolver, secret.Ref{SecretsManager: "tokens#missing"})
	wantValues(t, resolver, ref, "AWSCURRENT", "AWSPREVIOUS")
	down.Store(true)
	now = now.Add(10 * time.Minute)
	wantValues(t, resolver, ref, "AWSCURRENT", "AWSPREVIOUS")
	now = now.Add(10 * time.Minute)
	wantValues(t, resolver, ref)

	down.Store(false)
	wantValues(t, resolver, ref, "AWSCURRENT", "AWSPREVIOUS")
	deleted.Store(true)
	now = now.Add(2 * time.Minute)
	wantValues(t, resolver, ref)
}
