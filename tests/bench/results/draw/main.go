// Draw writes the benchmarks' results into the manual. Run it from the root of the repository, as ./task bench:chart does.
package main

import (
	"fmt"
	"os"

	"postern.dev/postern/tests/bench/results"
)

func main() {
	if err := draw(); err != nil {
		fmt.Fprintln(os.Stderr, "draw:", err)
		os.Exit(1)
	}
}

func draw() error {
	measured, err := results.Read(".")
	if err != nil {
		return err
	}
	pages, err := measured.Pages(".")
	if err != nil {
		return err
	}
	for path, text := range pages {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
