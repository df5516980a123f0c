// Command runner is a small runner for Postern's runs. It counts the words of a text:
//
//	postern run submit build-7 --job count -f job.json --wait
//
// It shows the whole contract: POST /jobs starts a job once, however often it is sent, and
// GET /jobs/{job} reports on it.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"strings"
	"sync"
	"time"
)

type request struct {
	ID   string `json:"jobId"`
	Kind string `json:"kind"`
	Text string `json:"text"`
}

type job struct {
	ID     string `json:"jobId"`
	Status string `json:"status"` // running, succeeded or failed
	Reason string `json:"reason,omitempty"`
	Words  *int   `json:"words,omitempty"`
}

// work does one job. Replace it with your own.
func work(r request) job {
	if r.Kind != "words" {
		return job{ID: r.ID, Status: "failed", Reason: fmt.Sprintf("the only kind of job is words, not %q", r.Kind)}
	}
	return job{ID: r.ID, Status: "succeeded", Words: new(len(strings.Fields(r.Text)))}
}

// runner holds the jobs of one run. They need to last no longer than its pod.
type runner struct {
	mu   sync.Mutex
	jobs map[string]job
}

func (s *runner) submit(w http.ResponseWriter, r *http.Request) {
	var asked request
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	current, seen := s.jobs[asked.ID]
	if !seen {
		current = job{ID: asked.ID, Status: "running"}
		s.jobs[asked.ID] = current
		go s.run(asked)
	}
	s.mu.Unlock()
	reply(w, current)
}

func (s *runner) run(asked request) {
	log.Printf("starting job %s", asked.ID)
	done := work(asked)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs[asked.ID] = done
}

func (s *runner) report(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	current, seen := s.jobs[r.PathValue("job")]
	s.mu.Unlock()
	if !seen {
		http.Error(w, "no such job", http.StatusNotFound)
		return
	}
	reply(w, current)
}

func reply(w http.ResponseWriter, current job) {
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(current); err != nil {
		log.Print(err)
	}
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on; in a pod, :8080")
	flag.Parse()

	s := &runner{jobs: map[string]job{}}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /jobs", s.submit)
	routes.HandleFunc("GET /jobs/{job}", s.report)
	server := &http.Server{Addr: *listen, Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
