package gateway_test

import (
	"fmt"
	"net/http"
	"testing"

	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

func TestOnLambdaTheLinkWakesAnEnvironmentAndLeadsToIt(t *testing.T) {
	t.Parallel()
	lambda := harness.OnCluster(t).Lambda(t)
	api := lambda.Behind(harness.FunctionURL)
	files := readFiles(t, sandboxtest.Repository(t, "examples/app/*.yaml"))
	path := environments + "/" + callForEnvironment(t, api, http.MethodPost, environments, pullRequest(files)).ID
	var slept struct{ Status, URL, WakePath string }
	sandboxtest.Eventually(t, func() error {
		api.Call(t, http.MethodPost, path+"/resume", nil).Decode(t, &slept)
		if slept.Status != "ready" {
			return fmt.Errorf("it is %s", slept.Status)
		}
		return nil
	})
	api.Call(t, http.MethodPost, path+"/sleep", nil).Expect(t, http.StatusOK, `"asleep"`).Decode(t, &slept)
	lambda.Restart(t)

	visitor := lambda.Behind(harness.FunctionURL)
	visitor.Token = ""
	visitor.Call(t, http.MethodPost, path+"/wake", nil).Expect(t, http.StatusUnauthorized)
	visitor.Call(t, http.MethodPost, slept.WakePath+"x", nil).Expect(t, http.StatusNotFound, "No preview sleeps here")
	visitor.Call(t, http.MethodGet, slept.WakePath, nil).Expect(t, http.StatusOK, "Wake it")
	api.Call(t, http.MethodGet, path, nil).Expect(t, http.StatusOK, `"status":"asleep"`)

	sandboxtest.Eventually(t, func() error {
		reply := visitor.Call(t, http.MethodPost, slept.WakePath, nil)
		if reply.Status != http.StatusSeeOther || reply.Header.Get("Location") != slept.URL {
			return fmt.Errorf("want a redirect to %s, got %s", slept.URL, reply)
		}
		return nil
	})
}
