package gateway_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"postern.dev/postern/functions"
	"postern.dev/postern/gateway"
)

func TestLargeReviewsTakeTurnsAndSmallOnesPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		routes := table(func(_ context.Context, request functions.Request) (functions.Response, error) {
			if string(request.Body) == "large" {
				<-release
			}
			return functions.Response{}, nil
		})
		routes[0].Routes[1].Memory = func(body []byte) int64 { return map[string]int64{"large": 1 << 40, "small": 1 << 10}[string(body)] }
		g := gateway.New(gateway.Options{Table: routes})
		review := func(body string) functions.Response {
			return post(g, "127.0.0.1", "/hook", "", strings.NewReader(body))
		}

		go review("large")
		synctest.Wait()
		if got := review("small"); got.Status != http.StatusOK {
			t.Errorf("a small review got %d", got.Status)
		}
		if got := review("large"); got.Status != http.StatusTooManyRequests || !strings.Contains(string(got.Body), "MiB of memory") {
			t.Errorf("a second large review got %d %s", got.Status, got.Body)
		}
		close(release)
		if got := review("large"); got.Status != http.StatusOK {
			t.Errorf("a large review, in its turn, got %d", got.Status)
		}
	})
}

func TestReviewsThatWaitForTheClusterDoNotStarveTheOthers(t *testing.T) {
	t.Parallel()
	arrived, thaw := make(chan struct{}, 3), make(chan struct{})
	frozen := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived <- struct{}{}; <-thaw }))
	defer frozen.Close()
	routes := table(func(ctx context.Context, call functions.Request) (functions.Response, error) {
		if len(call.Body) == 0 {
			return functions.Response{}, nil
		}
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, frozen.URL, nil)
		response, err := frozen.Client().Do(request)
		if err != nil {
			return functions.Response{}, err
		}
		return functions.Response{}, response.Body.Close()
	})
	g := gateway.New(gateway.Options{MaxReviews: 1, Table: routes})
	review := func(body string) int { return post(g, "127.0.0.1", "/hook", "", strings.NewReader(body)).Status }

	var waiting sync.WaitGroup
	for range 2 {
		waiting.Go(func() {
			if status := review("ask"); status != http.StatusOK {
				t.Errorf("a review that waited got %d", status)
			}
		})
		<-arrived
	}
	if oneTooMany, independent := review("ask"), review(""); oneTooMany != http.StatusTooManyRequests || independent != http.StatusOK {
		t.Errorf("a third review of the cluster got %d, and one that needs none %d", oneTooMany, independent)
	}
	close(thaw)
	waiting.Wait()
}
