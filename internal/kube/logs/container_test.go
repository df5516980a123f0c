package logs

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func numberedLog(start time.Time, count int) string {
	var log strings.Builder
	for n := 1; n <= count; n++ {
		fmt.Fprintf(&log, "%s line %d %s\n", start.Add(time.Duration(n)).Format(time.RFC3339Nano), n, strings.Repeat("x", 500))
	}
	return log.String()
}

func TestALongLogKeepsItsEndButAFollowerMissesNothing(t *testing.T) {
	start := time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	log := numberedLog(start, 1000)

	lines, err := readLines(strings.NewReader(log), time.Time{}, asText)
	if err != nil || len(lines) > 130 || !strings.HasPrefix(lines[len(lines)-1].Text, "line 1000 ") {
		t.Fatalf("got %d lines and %v", len(lines), err)
	}

	seen := 0
	for after := start; seen < 1000; after = lines[len(lines)-1].Time {
		if lines, err = readLines(strings.NewReader(log), after, asText); err != nil || len(lines) == 0 {
			t.Fatalf("after line %d: got nothing, and %v", seen, err)
		}
		for _, line := range lines {
			seen++
			if !strings.HasPrefix(line.Text, fmt.Sprintf("line %d ", seen)) {
				t.Fatalf("line %d is %.20q", seen, line.Text)
			}
		}
	}
}

func TestOddOutputStaysText(t *testing.T) {
	const stamp = "2026-03-02T09:00:00Z "
	for raw, want := range map[string]string{
		stamp + "\x1b[31mred\r\x00\u202e\tend\r\n":         `\x1b[31mred\r\x00\u202e` + "\tend",
		stamp + "caf\xe9 ☕":                                "caf\ufffd ☕",
		stamp + strings.Repeat("é", 3000) + "\n":           strings.Repeat("é", 2000) + "…",
		stamp + strings.Repeat("x", 200_000) + "\n":        "(a line of more than 64 KiB is left out)",
		"unable to retrieve container logs for containerd": "unable to retrieve container logs for containerd",
	} {
		lines, err := readLines(strings.NewReader(raw), time.Time{}, asText)
		if err != nil || len(lines) != 1 || lines[0].Text != want {
			t.Errorf("%.60q gave %.100q and %v, want %.60q", raw, lines, err, want)
		}
	}
}
