package programs

import (
	"fmt"
	"io"
	"time"
)

const progressEvery = 20 * time.Second

// report runs work, and says that it began, that it goes on (with detail, if given) and how it ended.
func report(progress io.Writer, title string, detail func() string, work func() error) error {
	fmt.Fprintln(progress, title)
	start, result := time.Now(), make(chan error, 1)
	go func() { result <- work() }()
	ticker := time.NewTicker(progressEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			line := time.Since(start).Round(time.Second).String()
			if detail != nil {
				line += ", " + detail()
			}
			fmt.Fprintf(progress, "  %s so far\n", line)
		case err := <-result:
			outcome := "done in"
			if err != nil {
				outcome = "failed after"
			}
			fmt.Fprintf(progress, "  %s %s\n", outcome, time.Since(start).Round(time.Second))
			return err
		}
	}
}
