package lambda

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"postern.dev/postern/functions"
)

const (
	maxSyncReply = 6 << 20
	maxALBReply  = 1 << 20
)

// parseV2 reads the format that Function URLs and HTTP APIs share.
func parseV2(payload []byte) (httpEvent, error) {
	var event events.APIGatewayV2HTTPRequest
	err := json.Unmarshal(payload, &event)
	header := headerOf(event.Headers, nil)
	if len(event.Cookies) > 0 {
		header.Set("Cookie", strings.Join(event.Cookies, "; "))
	}
	return httpEvent{
		method: event.RequestContext.HTTP.Method, escapedPath: withoutStage(event), query: event.RawQueryString,
		header: header, body: event.Body, base64: event.IsBase64Encoded, sourceIP: event.RequestContext.HTTP.SourceIP,
		maxReply: maxSyncReply,
		reply: func(answer functions.Response) ([]byte, error) {
			reply := events.APIGatewayV2HTTPResponse{StatusCode: answer.Status, Headers: joined(answer.Header)}
			reply.Cookies = answer.Header.Values("Set-Cookie")
			delete(reply.Headers, "Set-Cookie")
			reply.Body, reply.IsBase64Encoded = bodyText(answer)
			return json.Marshal(reply)
		},
	}, err
}

// withoutStage takes off the named stage with which an HTTP API begins the path.
func withoutStage(event events.APIGatewayV2HTTPRequest) string {
	rest, staged := strings.CutPrefix(event.RawPath, "/"+event.RequestContext.Stage)
	if staged && event.RequestContext.Stage != "" && (rest == "" || rest[0] == '/') {
		return rest
	}
	return event.RawPath
}

// parseV1 reads a REST API's event, whose query arrives decoded.
func parseV1(payload []byte) (httpEvent, error) {
	var event events.APIGatewayProxyRequest
	err := json.Unmarshal(payload, &event)
	return httpEvent{
		method: event.HTTPMethod, escapedPath: event.Path,
		query:  url.Values(merged(event.QueryStringParameters, event.MultiValueQueryStringParameters)).Encode(),
		header: headerOf(event.Headers, event.MultiValueHeaders), body: event.Body, base64: event.IsBase64Encoded,
		sourceIP: event.RequestContext.Identity.SourceIP,
		maxReply: maxSyncReply,
		reply: func(answer functions.Response) ([]byte, error) {
			reply := events.APIGatewayProxyResponse{StatusCode: answer.Status, MultiValueHeaders: answer.Header}
			reply.Body, reply.IsBase64Encoded = bodyText(answer)
			return json.Marshal(reply)
		},
	}, err
}

// parseALB reads a load balancer's event, whose query stays encoded, and which
// must be answered in the form of headers that it used.
func parseALB(payload []byte) (httpEvent, error) {
	var event events.ALBTargetGroupRequest
	err := json.Unmarshal(payload, &event)
	var pairs []string
	for name, values := range merged(event.QueryStringParameters, event.MultiValueQueryStringParameters) {
		for _, value := range values {
			pairs = append(pairs, name+"="+value)
		}
	}
	return httpEvent{
		method: event.HTTPMethod, escapedPath: event.Path, query: strings.Join(pairs, "&"),
		header: headerOf(event.Headers, event.MultiValueHeaders), body: event.Body, base64: event.IsBase64Encoded,
		maxReply: maxALBReply,
		reply: func(answer functions.Response) ([]byte, error) {
			status := answer.Status
			reply := events.ALBTargetGroupResponse{StatusCode: status, StatusDescription: fmt.Sprintf("%d %s", status, http.StatusText(status))}
			if event.MultiValueHeaders != nil {
				reply.MultiValueHeaders = answer.Header
			} else {
				reply.Headers = joined(answer.Header)
			}
			reply.Body, reply.IsBase64Encoded = bodyText(answer)
			return json.Marshal(reply)
		},
	}, err
}

// merged prefers the multi-value map, which holds all that the other does.
func merged(single map[string]string, multiple map[string][]string) map[string][]string {
	if len(multiple) > 0 {
		return multiple
	}
	values := make(map[string][]string, len(single))
	for name, value := range single {
		values[name] = []string{value}
	}
	return values
}

func headerOf(single map[string]string, multiple map[string][]string) http.Header {
	header := http.Header{}
	for name, values := range merged(single, multiple) {
		for _, value := range values {
			header.Add(name, value)
		}
	}
	return header
}
