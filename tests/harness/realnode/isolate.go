package realnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"postern.dev/postern/internal/sandbox/child"
)

// Address is the node's, at which pods reach a test's own servers. It and the Services' range are set aside for documentation.
const Address = "192.0.2.1"

const (
	serviceRange = "198.51.100.0/24"
	// stateDir holds the node's configuration and data, in memory.
	stateDir = "/run/node"
)

// kubeletSettings are kernel settings that a kubelet sets unless it finds them so. It is shown files that hold these values.
var kubeletSettings = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

func currentNamespaces() (map[string]string, error) {
	namespaces := map[string]string{}
	for _, kind := range []string{"net", "mnt", "pid"} {
		var err error
		if namespaces[kind], err = os.Readlink("/proc/self/ns/" + kind); err != nil {
			return nil, err
		}
	}
	return namespaces, nil
}

// isolate lays out the new namespaces' files and network. Anywhere else that would do harm, so it first makes sure of where it is.
func isolate(outside map[string]string) error {
	inside, err := currentNamespaces()
	if err != nil {
		return err
	}
	for kind, id := range inside {
		if outside[kind] == "" || outside[kind] == id {
			return fmt.Errorf("%s is set, but this is no new %s namespace", partsVariable, kind)
		}
	}
	for _, step := range []func() error{hideMachineState, protectKernelSettings, protectCgroups, makeNetwork} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// hideMachineState puts empty folders where containerd and the kubelet write.
func hideMachineState() error {
	return errors.Join(
		runAll("mount -t tmpfs tmpfs /run", "mount -t tmpfs tmpfs /var/lib", "mount -t tmpfs tmpfs /var/log"),
		os.MkdirAll(stateDir, 0o755),
	)
}

// protectKernelSettings leaves only /proc/sys/net writable, which belongs to the network namespace.
func protectKernelSettings() error {
	commands := []string{
		"mount --bind /proc/sys /proc/sys", "mount --bind /proc/sys/net /proc/sys/net",
		"mount -o remount,bind,ro /proc/sys", "mount -o remount,bind,ro /sys",
	}
	for setting, value := range kubeletSettings {
		file := filepath.Join(stateDir, filepath.Base(setting))
		if err := os.WriteFile(file, []byte(value+"\n"), 0o644); err != nil {
			return err
		}
		commands = append(commands, "mount --bind "+file+" /proc/sys/"+setting)
	}
	return runAll(commands...)
}

// protectCgroups makes the machine's cgroups read-only. Those that runc made there would outlive the namespaces.
func protectCgroups() error {
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	var commands []string
	for mount := range strings.Lines(string(mounts)) {
		if folder := strings.Fields(mount)[1]; strings.HasPrefix(folder, "/sys/fs/cgroup") {
			commands = append(commands, "mount -o remount,bind,ro "+folder)
		}
	}
	// Only as "rootless" does runc start a container for which it can make no cgroup. config/containerd.toml names this script.
	script := []byte("#!/bin/sh\nexec runc --rootless=true \"$@\"\n")
	return errors.Join(runAll(commands...), os.WriteFile(filepath.Join(stateDir, "runc"), script, 0o755))
}

// makeNetwork makes the pods' bridge. Its two ranges are the only routes.
func makeNetwork() error {
	return runAll(
		"ip link set lo up",
		"ip link add pods type bridge",
		"ip address add "+Address+"/24 dev pods",
		"ip link set pods up promisc on", // promiscuous, so that a pod reaches itself through its Service
		"ip route add "+serviceRange+" dev pods",
	)
}

func runAll(commands ...string) error {
	for _, command := range commands {
		words := strings.Fields(command)
		if err := child.Run(context.Background(), exec.Command(words[0], words[1:]...)); err != nil {
			return fmt.Errorf("%s: %w", command, err)
		}
	}
	return nil
}
