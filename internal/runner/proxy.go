package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

// MaxAnswer is the most that a runner may answer, in bytes. In base64 it still fits Lambda's 6 MB.
const MaxAnswer = 4 << 20

// proxy calls the runner through the apiserver, once, and returns its answer: a JSON object.
func (p Pool) proxy(ctx context.Context, pod *corev1.Pod, method string, body []byte, segments []string) (json.RawMessage, error) {
	path, err := kubeclient.Pods.Path(pod.Namespace, append([]string{fmt.Sprintf("%s:%d", pod.Name, portOf(pod)), "proxy"}, segments...)...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*longestWait) // for a caller that has no deadline
	defer cancel()
	response, err := p.Client.Do(ctx, kubeclient.Request{Method: method, Path: path, Body: body, Once: true})
	if err != nil {
		return nil, fmt.Errorf("Pod/%s/%s: call the runner: %w", pod.Namespace, pod.Name, err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, MaxAnswer+1))
	if err != nil {
		err = fault.Unavailable.Errorf("read the runner's answer: %w", err)
	} else {
		err = checkAnswer(response.StatusCode, answer)
	}
	if err != nil {
		return nil, fmt.Errorf("Pod/%s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return answer, nil
}

func checkAnswer(status int, answer []byte) error {
	if len(answer) > MaxAnswer {
		return fault.Unavailable.Errorf("the runner's answer is over the limit of %d MiB", MaxAnswer>>20)
	}
	if status/100 == 2 {
		if !json.Valid(answer) || !bytes.HasPrefix(bytes.TrimSpace(answer), []byte("{")) {
			return fault.Unavailable.Errorf("the runner's answer is not a JSON object")
		}
		return nil
	}
	// The apiserver's own 403, 404 or 503 says nothing about the job.
	var refusal metav1.Status
	if json.Unmarshal(answer, &refusal) == nil && refusal.Kind == "Status" && refusal.APIVersion == "v1" {
		return fault.Unavailable.Errorf("the apiserver did not reach the runner: %s", refusal.Message)
	}
	return kindOfStatus(status).Errorf("the runner answered %d: %.500s", status, strings.Join(strings.Fields(string(answer)), " "))
}

func kindOfStatus(status int) fault.Kind {
	switch status {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return fault.Invalid
	case http.StatusNotFound:
		return fault.NotFound
	case http.StatusConflict:
		return fault.Conflict
	case http.StatusRequestEntityTooLarge:
		return fault.TooLarge
	case http.StatusTooManyRequests:
		return fault.Overloaded
	}
	return fault.Unavailable
}
