package forges_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// storeWish spells out the Secret's name and labels, since they are part of the format.
func (s fixture) storeWish(number int, format, text string) {
	s.t.Helper()
	hash := func(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }
	key := fmt.Sprintf("hub:acme/shop#%d", number)
	_, err := s.secrets(s.postern.Module.SystemNamespace()).Create(s.t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: "wish.hash." + hash(key),
			Labels: map[string]string{
				"postern.dev/module": string(s.postern.Module), "postern.dev/record": "wish", "index.postern.dev/repo": hash("hub:acme/shop"),
			},
			Annotations: map[string]string{"postern.dev/key": key, "postern.dev/format": format},
		},
		Type: "postern.dev/record", StringData: map[string]string{"record.json": text},
	})
	if err != nil {
		s.t.Fatal(err)
	}
}

func TestStoredPullRequestRecords(t *testing.T) {
	s := newFixture(t, onGitHub(t), echo, notSweeping, blueprintSet{"shop": {}})
	fixture := string(readFile(t, sandboxtest.Repository(t, "functions", "events", "testdata", "format1-wish.json")))

	// The forge has no pull request 12 yet, which is how a deleted one looks.
	s.storeWish(12, "1", fixture)
	s.until(s.noRecords)

	const commit = "2222222bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
	s.repo.CommitAs(commit, settings("one"))
	pull := s.repo.Open(12, forgetest.PullState{Commit: commit})
	s.storeWish(12, "1", fixture)
	s.deliver(pull.Event("edited"))
	s.until(s.reconciled, says(pull, "`shop` has expired"))
	s.now(s.never("shop", pull))

	for number, c := range map[int]struct{ format, text, cause string }{
		13: {"2", `{"from": "the future"}`, "has format 2"},
		14: {"1", `{}`, "is damaged"},
	} {
		other := s.open(number, settings("one"), forgetest.PullState{})
		s.storeWish(number, c.format, c.text)
		s.expectReply(other.Event("opened"), http.StatusConflict, c.cause)
		if err := s.tick().Err(); !strings.Contains(fmt.Sprint(err), c.cause) {
			t.Errorf("want tick to report %q, got %v", c.cause, err)
		}
		if records, err := s.stored("wish"); err != nil || !strings.Contains(fmt.Sprintf("%s", records), c.text) {
			t.Errorf("the record was not left alone: %s, %v", records, err)
		}
		s.now(silent(other), s.never("shop", other))
	}
}
