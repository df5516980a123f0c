package capped

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// executable still names this program after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// endWithParent has the kernel end the child, even if this process is killed.
func endWithParent(command *exec.Cmd) {
	// Lambda forbids the system call, and ends all of a function's processes together.
	if os.Getenv("AWS_LAMBDA_RUNTIME_API") == "" {
		command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	}
}

// residentBytes leaves out the program's own file, which its processes share. It is 0 for a process that has ended.
func residentBytes(pid int) int64 {
	statistics, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if err != nil {
		return 0
	}
	var size, resident, shared int64
	if _, err := fmt.Sscan(string(statistics), &size, &resident, &shared); err != nil {
		return 0
	}
	return (resident - shared) * int64(os.Getpagesize())
}
