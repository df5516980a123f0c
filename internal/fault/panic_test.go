package fault_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault"
)

type impostor struct{ error }

func (impostor) RuntimeError() {}

func TestAPanicsValueIsHiddenUnlessItIsTheRuntimes(t *testing.T) {
	var none map[string]string
	for want, call := range map[string]func(){
		"a value of type string":              func() { panic("hunter2") },
		"a value of type *errors.errorString": func() { panic(errors.New("hunter2")) },
		"a value of type fault_test.impostor": func() { panic(impostor{errors.New("hunter2")}) },
		"assignment to entry in nil map":      func() { none["key"] = "hunter2" },
	} {
		var shown strings.Builder
		func() {
			defer fault.Recover(func(p *fault.Panic) { p.Log(t.Context(), slog.New(slog.NewTextHandler(&shown, nil)), p.Error()) })
			call()
		}()
		if got := shown.String(); strings.Contains(got, "hunter2") || !strings.Contains(got, want) || !strings.Contains(got, "panic_test.go") {
			t.Errorf("want %q and the stack, got %s", want, got)
		}
	}
}
