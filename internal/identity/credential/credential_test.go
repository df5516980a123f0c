package credential

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"postern.dev/postern/internal/fault/must"
)

func TestATokenIsFoundAfreshAndGoesOnlyToItsGateway(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	now, variables := time.Unix(1_800_000_000, 0), map[string]string{}
	finder := &Finder{
		Gateway: "https://postern.example.com/", Audience: "a b", PodTokenFile: filepath.Join(home, "token"),
		Getenv: func(name string) string { return variables[name] }, Now: func() time.Time { return now },
	}
	finds := func(want string) {
		t.Helper()
		if got, err := finder.Token(t.Context()); got != want || err != nil {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}

	must.Succeed(t, save("https://postern.example.com/other", "another gateway's", now.Add(time.Hour)))
	finds("")
	must.Succeed(t, save("https://postern.example.com", "saved", now.Add(time.Hour)))
	finds("saved")
	if mode := must.Get(os.Stat(must.Get(fileFor(finder.Gateway))(t)))(t).Mode(); mode != 0o600 {
		t.Errorf("the token's file has the mode %v", mode)
	}
	now = now.Add(time.Hour)
	if _, err := finder.Token(t.Context()); !strings.Contains(fmt.Sprint(err), "run postern login") {
		t.Errorf("a login that has ended gave %v", err)
	}

	for _, token := range []string{"the pod's", "the pod's next"} {
		must.Succeed(t, os.WriteFile(finder.PodTokenFile, []byte(token+"\n"), 0o600))
		finds(token)
	}

	var asked atomic.Int64
	runner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"value": "%d for %s"}`, asked.Add(1), r.FormValue("audience"))
	}))
	defer runner.Close()
	variables["ACTIONS_ID_TOKEN_REQUEST_URL"] = runner.URL
	finds("1 for a b")
	finds("1 for a b")
	now = now.Add(time.Minute)
	finds("2 for a b")

	variables[TokenVariable] = "the job's"
	finds("the job's")
}
