// Command fake-github is a stand-in for GitHub on loopback, with one pull request, for docs/previews/tutorial.md.
// Postern calls its API as it would call GitHub's. Start at run; pull.go has what the commands do.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"postern.dev/postern/internal/preview/forge/forgetest"
)

const usage = `usage:
  fake-github serve          run the stand-in, on port 8070 or FAKE_GITHUB_PORT
  fake-github push FOLDER    commit the folder to the pull request, and open that if need be
  fake-github comment TEXT   comment on the pull request, as a maintainer
  fake-github close          close the pull request`

func main() {
	address := net.JoinHostPort("127.0.0.1", cmp.Or(os.Getenv("FAKE_GITHUB_PORT"), "8070"))
	if err := run(address, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "fake-github:", err)
		os.Exit(1)
	}
}

func run(address string, args []string) error {
	switch {
	case len(args) == 1 && args[0] == "serve":
		return serve(address)
	case len(args) == 2 && args[0] == "push":
		files, err := readFolder(args[1])
		if err != nil {
			return err
		}
		return send(address, "push", request{Files: files})
	case len(args) == 2 && args[0] == "comment":
		return send(address, "comment", request{Text: args[1]})
	case len(args) == 1 && args[0] == "close":
		return send(address, "close", request{})
	}
	return errors.New(usage)
}

func serve(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("A stand-in for GitHub is at http://%s, with the repository %s.\n", listener.Addr(), repoName)
	server := http.Server{Handler: newHandler(), ReadHeaderTimeout: time.Minute}
	return server.Serve(listener)
}

// readFolder names each file by its path from the working directory, which stands for the repository's root.
func readFolder(folder string) (forgetest.Files, error) {
	if !filepath.IsLocal(folder) {
		return nil, fmt.Errorf("%s: name a folder within this one, by a relative path", folder)
	}
	files := forgetest.Files{}
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[filepath.ToSlash(path)] = string(content)
		return err
	})
	return files, err
}

// send has the running stand-in carry out a command, and prints what comes of it.
func send(address, command string, body request) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	reply, err := http.Post("http://"+address+"/"+command, "application/json", bytes.NewReader(encoded))
	if err != nil {
		return fmt.Errorf("is `fake-github serve` running? %w", err)
	}
	defer func() { _ = reply.Body.Close() }() // it was only read

	text, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	if reply.StatusCode != http.StatusOK {
		return errors.New(string(bytes.TrimSpace(text)))
	}
	_, err = os.Stdout.Write(text)
	return err
}
