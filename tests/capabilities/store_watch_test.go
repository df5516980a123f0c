package capabilities_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/kubeclient"
)

// observe writes to a store while it watches it, and gives what the watch saw.
func observe(ctx context.Context, watched, written capability.Store) (string, error) {
	if _, err := written.Set(ctx, "job/earlier", nil, capability.Forever); err != nil {
		return "", err
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	events, err := capability.Env{Store: watched}.WatchStore(watching, "job/")
	if err != nil {
		return "", err
	}
	for i, key := range []string{"job/a", "other", "job/a"} {
		if _, err := written.Set(ctx, key, []byte(strconv.Itoa(i)), capability.Forever); err != nil {
			return "", err
		}
	}
	if err := written.Delete(ctx, "job/a"); err != nil {
		return "", err
	}

	var seen []string
	for event := range events {
		seen = append(seen, fmt.Sprintf("%s=%s %t", event.Item.Key, event.Item.Value, event.Deleted))
		if event.Deleted {
			stop()
		}
	}
	return strings.Join(seen, ", "), nil
}

const observed = "job/a=0 false, job/a=2 false, job/a=2 true"

func TestAWatchOnTheStoreSeesAnotherReplicasWritesUntilItIsStopped(t *testing.T) {
	in := newInstall(t)
	c := in.capability()
	one, another := in.frozen(in.confined(c), c), in.frozen(in.Client, c)
	if got := must.Get(observe(t.Context(), one.Store("c"), another.Store("c")))(t); got != observed {
		t.Errorf("got %q, want %q", got, observed)
	}
}

func TestAWatchOnTheStoreWorksInMemoryAndOnADryRun(t *testing.T) {
	t.Parallel()
	c := capability.New("c")
	whenConfigMaps(c).IsCreated().Validate(func(ctx context.Context, req *configMapRequest) error {
		seen, err := observe(ctx, req.Store, req.Store)
		req.Warn("%s", seen)
		return err
	})
	cluster := inMemory(t, c)
	for _, cluster.DryRun = range []bool{true, false} {
		must.Succeed(t, cluster.Create(configMap("shop", "a")))
		if !slices.Equal(cluster.Warnings, []string{"[c] " + observed}) {
			t.Errorf("with DryRun %t, got %q", cluster.DryRun, cluster.Warnings)
		}
	}
}

func TestAWatchOnTheStoreFailsAtOnceWithNoCluster(t *testing.T) {
	t.Parallel()
	env := capability.Env{Store: offline(t, operator.Settings{Name: "m"}, capability.New("c")).Store("c")}
	if _, err := env.WatchStore(t.Context(), ""); !errors.Is(err, kubeclient.ErrNoCluster) {
		t.Errorf("got %v", err)
	}
}
