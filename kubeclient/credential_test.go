package kubeclient

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAPodsTokenIsReadAgainEachMinute(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("namespace", "shop")
	t.Setenv("KUBERNETES_SERVICE_HOST", "::1")
	t.Setenv("KUBERNETES_SERVICE_PORT", "443")
	config, err := inCluster(dir)
	if err != nil || config.Server != "https://[::1]:443" || config.Namespace != "shop" {
		t.Fatalf("got %v in %q, and %v", config, config.Namespace, err)
	}

	now := time.Unix(0, 0)
	identity := newCredentials(config, func() time.Time { return now })
	for _, step := range []struct {
		after        time.Duration
		onDisk, want string
	}{{0, "first", "first"}, {59 * time.Second, "second", "first"}, {time.Second, "second", "second"}} {
		now = now.Add(step.after)
		write("token", step.onDisk)
		if got, err := identity.get(t.Context()); err != nil || got.token != step.want {
			t.Errorf("at %s: got %v and %v, want %s", now, got, err, step.want)
		}
	}
}
