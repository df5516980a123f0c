//go:build !linux

package capped

import (
	"os"
	"os/exec"
)

// Gateways run on Linux. Elsewhere only a render's time is capped.

func executable() (string, error) { return os.Executable() }

func endWithParent(*exec.Cmd) {}

func residentBytes(int) int64 { return 0 }
