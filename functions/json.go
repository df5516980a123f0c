package functions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"postern.dev/postern/internal/document/charset"
	"postern.dev/postern/internal/fault"
)

// JSON makes a response of a value.
func JSON[T any](status int, value T) (Response, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return Response{}, fmt.Errorf("encode the response: %w", err)
	}
	return Response{Status: status, Body: append(body, '\n')}, nil
}

// Answer makes a 200 of a call's result, unless the call failed.
func Answer[T any](result T, err error) (Response, error) {
	if err != nil {
		return Response{}, err
	}
	return JSON(http.StatusOK, result)
}

// Decode reads a request's body. An unknown field is an error, since a
// misspelt "dryRun" must not become a real run.
func Decode[T any](request Request) (T, error) {
	var value T
	body, err := charset.Decode(request.Body)
	if err != nil {
		return value, fault.Invalid.Errorf("request body: %w", err)
	}

	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return value, fault.Invalid.Errorf("request body: %s", explain(err, body))
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return value, fault.Invalid.Errorf("request body: there is more after the JSON value")
	}
	return value, nil
}

// explain words a decoding error in JSON's terms rather than Go's.
func explain(err error, body []byte) string {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(body[:min(int(syntax.Offset), len(body))], []byte("\n"))
		return fmt.Sprintf("line %d: %v", line, syntax)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return fmt.Sprintf("it must be a JSON object, not a JSON %s", mismatch.Value)
		}
		return fmt.Sprintf("%q cannot be a JSON %s", mismatch.Field, mismatch.Value)
	}
	switch {
	case errors.Is(err, io.EOF):
		return "it is empty"
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "the JSON is cut short"
	}
	return strings.TrimPrefix(err.Error(), "json: ")
}
