package cli

import (
	"io"
	"os"

	"postern.dev/postern/internal/fault"
)

// open opens a file, or for "-" standard input.
func (c *cli) open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(c.Stdin), nil
	}
	file, err := os.Open(path)
	return file, fault.Invalid.Wrap(err)
}

// readInput reads a file, or for "-" standard input, and gives its name for messages.
// It stops one byte past the limit, so that the caller can tell that there was too much.
func (c *cli) readInput(path string, limit int64) (name string, data []byte, err error) {
	input, err := c.open(path)
	if err != nil {
		return "", nil, err
	}
	defer input.Close()

	data, err = io.ReadAll(io.LimitReader(input, limit+1))
	if path == "-" {
		path = "standard input"
	}
	return path, data, fault.Invalid.Wrap(err)
}
