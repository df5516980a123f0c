package forges_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/forge/forgetest"
)

func TestServeTakesUpAChangedBlueprintAndKeepsTheLastGoodOne(t *testing.T) {
	s := newFixture(t, onGitHub(t), nil, sweeping, blueprintSet{"shop": withColour()})
	gateway := s.postern.Serve(t, "--tick-interval=0")
	s.api = gateway.Endpoint
	pull := s.open(1, coloured("one"), forgetest.PullState{})
	s.until(says(pull, "is ready"))

	edit := func(from, to, logged string) {
		text := must.Get(os.ReadFile(filepath.Join(s.postern.Dir, "postern.yaml")))(t)
		s.postern.WriteFile(t, "postern.yaml", strings.Replace(string(text), from, to, 1))
		s.until(func() error {
			if !strings.Contains(gateway.Process.Output(), logged) {
				return errors.New("the log lacks " + logged)
			}
			return nil
		})
	}
	edit(`"red"`, `"green"`, "reloaded the blueprints")
	edit(`"settable"`, `"setable"`, "setable")
	s.command(pull, "redeploy", "is being redeployed")
	s.until(s.serves("shop", pull, "one green", pull.Head()))
}
