package logs

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"strconv"
	"strings"
	"time"

	"postern.dev/postern/kubeclient"
)

const (
	// maxRawLine is the longest line that is read. Part of one cannot be masked, since it may end in part of a secret.
	maxRawLine = 64 << 10
	// maxRawBytes and maxShownBytes bound what is read of one container, and what is kept of it.
	maxRawBytes   = 16 << 20
	maxShownBytes = 64 << 10
	// readTimeout keeps one node that does not answer from hiding the other containers.
	readTimeout = 8 * time.Second
)

// readLatest allows for a container that has crashed again since its pod's status was written. The kubelet keeps only one run
// that has ended, so the one before is gone, and the present one is the crash to show.
func (r Reader) readLatest(ctx context.Context, chosen run, query Query, after time.Time, show func(string) string) Container {
	container := r.readRun(ctx, chosen, query.Tail, after, show)
	if !chosen.Previous || query.Previous || !isRemoved(container.Lines) {
		return container
	}
	chosen.Previous = false
	return r.readRun(ctx, chosen, query.Tail, after, show)
}

// isRemoved recognises what the kubelet answers, with status 200, for a run that it has removed.
func isRemoved(lines []Line) bool {
	return len(lines) == 1 && lines[0].Time.IsZero() && strings.HasPrefix(lines[0].Text, "unable to retrieve container logs")
}

// readRun reads a run's last lines, or those after a time.
func (r Reader) readRun(ctx context.Context, chosen run, tail int, after time.Time, show func(string) string) Container {
	container := chosen.Container
	container.State = show(container.State)
	if !chosen.started {
		return container
	}

	query := url.Values{"container": {container.Name}, "timestamps": {"true"}, "previous": {strconv.FormatBool(container.Previous)}}
	if after.IsZero() {
		query.Set("tailLines", strconv.Itoa(cmp.Or(tail, DefaultTail)))
	} else {
		query.Set("sinceTime", after.UTC().Format(time.RFC3339))
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	body, err := r.open(ctx, container.Pod, query)
	if err == nil {
		defer body.Close()
		container.Lines, err = readLines(io.LimitReader(body, maxRawBytes), after, show)
	}
	if err != nil {
		container.Error = show(err.Error())
	}
	return container
}

func (r Reader) open(ctx context.Context, pod string, query url.Values) (io.ReadCloser, error) {
	path, err := kubeclient.Pods.Path(r.Namespace, pod, "log")
	if err != nil {
		return nil, err
	}
	response, err := r.Client.Do(ctx, kubeclient.Request{Path: path, Query: query, Once: true})
	if err != nil {
		return nil, err
	}
	if err := kubeclient.ErrorFrom(response); err != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	return response.Body, nil
}

// readLines keeps the last lines that fit. After a time it keeps the first instead, so that a follower misses none.
func readLines(log io.Reader, after time.Time, show func(string) string) ([]Line, error) {
	reader := bufio.NewReaderSize(log, maxRawLine)
	lines, size := []Line{}, 0
	for read := 0; ; {
		raw, tooLong, err := reader.ReadLine()
		read += len(raw) + 1
		line := parseLine(string(raw))
		for more := tooLong; more && err == nil; read += len(raw) {
			line.Text = "(a line of more than 64 KiB is left out)"
			raw, more, err = reader.ReadLine()
		}
		if errors.Is(err, io.EOF) || read >= maxRawBytes {
			return lines, nil
		}
		if err != nil {
			return lines[:max(0, len(lines)-1)], err // the last may have been cut short
		}
		if !after.IsZero() && !line.Time.After(after) {
			continue
		}

		line.Text = show(line.Text)
		lines = append(lines, line)
		size += line.size()
		if size > maxShownBytes && !after.IsZero() {
			return lines, nil
		}
		for size > maxShownBytes {
			size -= lines[0].size()
			lines = lines[1:]
		}
	}
}

// size counts the time too, so that empty lines are not free.
func (l Line) size() int { return len(l.Text) + len(time.RFC3339Nano) }

// parseLine takes off the kubelet's timestamp. The kubelet's own complaints have none.
func parseLine(raw string) Line {
	stamp, text, _ := strings.Cut(raw, " ")
	at, err := time.Parse(time.RFC3339Nano, stamp)
	if err != nil {
		return Line{Text: raw}
	}
	return Line{Time: at.UTC(), Text: text}
}
