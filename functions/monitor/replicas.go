package monitor

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"postern.dev/postern/internal/fault"
)

const (
	maxReplicas = 16
	// maxAnswerBytes allows for a list whose text grows sixfold when JSON escapes it.
	maxAnswerBytes = 7 * maxListedBytes

	// A pod that has gone may never answer, and every page waits for it.
	connectTimeout = 3 * time.Second
	answerTimeout  = 10 * time.Second
)

// Replicas is the decisions of all that are in a directory. They are called only when someone asks.
type Replicas struct {
	Directory Directory
	// Token gives their API token.
	Token func(context.Context) (string, error)
}

// Kept gives what the replicas that answer have, and names the others.
func (r Replicas) Kept(ctx context.Context) (Kept, error) {
	answers, problems, err := askAll[Kept](ctx, r, keptPath)
	all := Kept{Replicas: len(answers), Problems: problems}
	for _, answer := range answers {
		all.Decisions = append(all.Decisions, answer.Decisions...)
	}
	slices.SortStableFunc(all.Decisions, newestFirst)
	return all, err
}

// Explain has the replica that made a decision explain it.
func (r Replicas) Explain(ctx context.Context, id string) (Explained, error) {
	answers, problems, err := askAll[Explained](ctx, r, keptPath+"/"+url.PathEscape(id))
	switch {
	case err != nil:
		return Explained{}, err
	case len(answers) > 0:
		return answers[0], nil
	case len(problems) > 0:
		return Explained{}, fault.Unavailable.Errorf("No replica that answers has that decision. %s", strings.Join(problems, " "))
	}
	return Explained{}, errNotKept
}

// askAll calls the replicas at once. One that does not have what is asked for gives neither an answer nor a problem.
func askAll[T any](ctx context.Context, r Replicas, path string) (answers []T, problems []string, err error) {
	token, err := r.Token(ctx)
	if err != nil {
		return nil, nil, fault.Unavailable.Errorf("monitorToken: %w", err)
	}
	replicas, err := r.Directory.list(ctx)
	if err != nil {
		return nil, nil, fault.Unavailable.Errorf("list admission's replicas: %w", err)
	}
	if len(replicas) > maxReplicas {
		problems = append(problems, fmt.Sprintf("Only %d of the %d replicas are asked.", maxReplicas, len(replicas)))
		replicas = replicas[:maxReplicas]
	}

	var group sync.WaitGroup
	results, failures := make([]T, len(replicas)), make([]error, len(replicas))
	for i, each := range replicas {
		group.Go(func() { results[i], failures[i] = ask[T](ctx, each, token, path) })
	}
	group.Wait()

	for i, failure := range failures {
		switch {
		case failure == nil:
			answers = append(answers, results[i])
		case !errors.Is(failure, errNotKept):
			problems = append(problems, fmt.Sprintf("The decisions of the replica at %s are missing: %v.", replicas[i].Address, failure))
		}
	}
	return answers, problems, nil
}

func ask[T any](ctx context.Context, r replica, token, path string) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+r.Address+path, nil)
	if err != nil {
		return answer, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := r.transport().RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()

	switch {
	case response.StatusCode == http.StatusNotFound && path != keptPath:
		return answer, errNotKept
	case response.StatusCode == http.StatusUnauthorized:
		return answer, errors.New("it does not take monitorToken")
	case response.StatusCode != http.StatusOK:
		return answer, fmt.Errorf("it answered %s", response.Status)
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer)
	return answer, err
}

// transport trusts only the replica's own certificate, so a pod that inherits its address gets no token. It uses no proxy.
func (r replica) transport() *http.Transport {
	dialer := tls.Dialer{Config: &tls.Config{
		InsecureSkipVerify: true, // VerifyConnection is stricter than a check of the name and the authority
		VerifyConnection: func(connection tls.ConnectionState) error {
			if fingerprintOf(connection.PeerCertificates[0].Raw) != r.Fingerprint {
				return errors.New("its certificate is not the one that it advertised")
			}
			return nil
		},
	}}
	dialer.NetDialer = &net.Dialer{Timeout: connectTimeout}
	return &http.Transport{DialTLSContext: dialer.DialContext, DisableKeepAlives: true}
}
