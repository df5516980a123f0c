package node_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness/realnode"
)

const crashingApplication = `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {PASSWORD: correct-horse}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: IMAGE
          envFrom: [{secretRef: {name: login}}]
          command: [sh, -c, 'printf "\033[31mcannot log in with %s\n" "$PASSWORD"; exit 3']
          readinessProbe: {tcpSocket: {port: 8080}}
        - name: clock
          image: IMAGE
          command: [sh, -c, 'n=0; while sleep 1; do n=$((n+1)); echo "tick $n."; done']
`

func TestADeveloperWithNoClusterAccessReadsWhyAPreviewCrashes(t *testing.T) {
	t.Parallel()
	s := realnode.Shared(t).Site(t, "functions: [provision, status, teardown, tick]\nreadyTimeout: 20s")
	s.Run(t, "install").Expect(t, 0)
	s.WriteFile(t, "app.yaml", strings.ReplaceAll(crashingApplication, "IMAGE", realnode.BusyBoxImage))
	remote := s.Remote(t)

	const crash = `\x1b[31mcannot log in with `
	var shop environment
	failed := remote.Run(t, "provision", "-f", "app.yaml", "--key", string(s.Module), "--wait", "-o", "json").Expect(t, 1, crash)
	failed.Decode(t, &shop)
	shown := remote.Run(t, "logs", shop.ID).Expect(t, 0, crash, "exit code 3", "BackOff")
	if all := failed.String() + shown.String(); strings.Contains(all, "correct-horse") || strings.Contains(all, "tick 1.") {
		t.Errorf("want only what is failing, and no password:\n%s", all)
	}

	follower := remote.Start(t, "logs", shop.ID, "deployment/web", "--container", "clock", "--follow")
	ctx, cancel := context.WithTimeout(t.Context(), sandboxtest.Patience)
	defer cancel()
	must.Succeed(t, follower.Await(ctx, func(context.Context) error {
		if strings.Count(follower.Output(), "/clock] tick") < 3 {
			return errors.New("fewer than three lines have followed")
		}
		return nil
	}))
	output := follower.Output()
	for n := 1; n <= strings.Count(output, "tick "); n++ {
		if strings.Count(output, fmt.Sprintf("tick %d.", n)) != 1 {
			t.Fatalf("line %d is missing or repeated:\n%s", n, output)
		}
	}
	remote.Run(t, "teardown", shop.ID).Expect(t, 0)
}
