package main

import (
	"net/http/httptest"
	"strings"
	"testing"
)

// tests/manual follows the tutorial, in which all goes well.
func TestAMistakeGetsAMessageThatSaysWhatToDo(t *testing.T) {
	server := httptest.NewServer(newHandler())
	defer server.Close()
	for line, says := range map[string]string{
		"":                 "usage:",
		"push":             "usage:",
		"push missing":     "no such file",
		"push ../app":      "a folder within this one",
		"comment /postern": "push first",
		"close":            "push first",
	} {
		err := run(server.Listener.Addr().String(), strings.Fields(line))
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("fake-github %s: got %v, want %q", line, err, says)
		}
	}
}
