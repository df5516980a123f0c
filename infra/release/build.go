package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"

	"postern.dev/postern/infra/artifact"
	"postern.dev/postern/internal/document/archive"
)

// build writes an archive for each platform, a Lambda zip for each of Linux, and their checksums.
func (r release) build(platforms []platform) error {
	extras, err := r.extras()
	if err != nil {
		return err
	}
	artifacts := map[string][]byte{}
	for _, p := range platforms {
		binary, err := r.binary(p)
		if err != nil {
			return err
		}
		files := append([]archive.File{{Name: "postern", Mode: artifact.Executable, Content: binary}}, extras...)
		artifacts[fmt.Sprintf("postern_%s_%s_%s.tar.gz", r.version, p.os, p.arch)], err = artifact.Archive(files...)
		if err == nil && p.os == "linux" {
			artifacts[fmt.Sprintf("postern_%s_lambda_%s.zip", r.version, p.arch)], err = lambdaZip(p, binary)
		}
		if err != nil {
			return err
		}
	}
	var checksums []byte
	for _, name := range slices.Sorted(maps.Keys(artifacts)) {
		if err := r.write(name, artifacts[name]); err != nil {
			return err
		}
		checksums = append(checksums, artifact.Checksum(name, artifacts[name])...)
	}
	return r.write("checksums.txt", checksums)
}

func lambdaZip(p platform, postern []byte) ([]byte, error) {
	binary, err := withHelm(p, postern)
	if err != nil {
		return nil, err
	}
	return artifact.LambdaZip(binary)
}

// extras are the licence, and the shell completions that the binary itself writes.
func (r release) extras() ([]archive.File, error) {
	program, err := r.compile(host())
	if err != nil {
		return nil, err
	}
	var files []archive.File
	for _, shell := range []struct{ name, file string }{{"bash", "postern.bash"}, {"fish", "postern.fish"}, {"zsh", "_postern"}} {
		script, err := exec.Command(program, "completion", shell.name).Output()
		if err != nil {
			return nil, fmt.Errorf("write the completions for %s: %w", shell.name, err)
		}
		files = append(files, archive.File{Name: "completions/" + shell.file, Mode: artifact.Plain, Content: script})
	}
	licence, err := os.ReadFile("LICENSE")
	if errors.Is(err, fs.ErrNotExist) {
		return files, nil
	}
	return append(files, archive.File{Name: "LICENSE", Mode: artifact.Plain, Content: licence}), err
}
