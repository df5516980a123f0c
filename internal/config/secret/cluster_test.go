package secret_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault/must"
)

func TestASecretInTheClusterOutlastsAnOutageButNotItsRemoval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := make(chan error, 1)
		resolver := secret.Resolver{ClusterSecret: func(_ context.Context, namespace, name string) (map[string][]byte, error) {
			return map[string][]byte{"key": []byte(namespace + " " + name)}, <-answers
		}}
		ref := must.Get(secret.ParseRef("cluster:a/b#key"))(t)

		// Each read but the first is answered only after the value has been given, as by an apiserver that hangs.
		answers <- nil
		must.Get(resolver.Value(t.Context(), ref))(t)
		removed := apierrors.NewNotFound(schema.GroupResource{}, "b")
		for _, answer := range []error{context.DeadlineExceeded, removed} {
			time.Sleep(time.Minute)
			if value, err := resolver.Value(t.Context(), ref); value != "a b" {
				t.Fatalf("got %q, %v", value, err)
			}
			answers <- answer
			synctest.Wait()
		}
		answers <- removed
		if _, err := resolver.Value(t.Context(), ref); !apierrors.IsNotFound(err) {
			t.Errorf("after its removal: %v", err)
		}
	})
}
