package harness

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/aws-lambda-go/events"
)

// A FrontDoor is an AWS service that turns HTTP requests into Lambda events.
type FrontDoor string

// The front doors.
const (
	FunctionURL  FrontDoor = "function-url"
	APIGatewayV1 FrontDoor = "api-gateway-v1"
	APIGatewayV2 FrontDoor = "api-gateway-v2"
	ALB          FrontDoor = "alb"
)

// eventTransport sends each HTTP request to Lambda as the event that the service would make of it.
type eventTransport struct {
	door   FrontDoor
	invoke func(ctx context.Context, event any) ([]byte, error)
}

func (e eventTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	answer, err := e.invoke(request.Context(), e.door.event(request, base64.StdEncoding.EncodeToString(body)))
	if err != nil {
		return nil, err
	}
	return responseFrom(answer)
}

func (d FrontDoor) event(r *http.Request, body string) any {
	joined, separate := map[string]string{"host": r.URL.Host}, map[string][]string{"host": {r.URL.Host}}
	for name, values := range r.Header {
		joined[strings.ToLower(name)] = strings.Join(values, ",")
		separate[strings.ToLower(name)] = values
	}
	switch d {
	case APIGatewayV1:
		return events.APIGatewayProxyRequest{
			Resource: "/{proxy+}", HTTPMethod: r.Method, Path: r.URL.EscapedPath(), MultiValueQueryStringParameters: r.URL.Query(),
			Headers: joined, MultiValueHeaders: separate, Body: body, IsBase64Encoded: true,
			RequestContext: events.APIGatewayProxyRequestContext{Stage: "live", HTTPMethod: r.Method},
		}
	case ALB:
		const targetGroup = "arn:aws:elasticloadbalancing:eu-west-1:000000000000:targetgroup/postern/0"
		query := map[string][]string{} // an ALB does not decode it
		for name, values := range r.URL.Query() {
			for _, value := range values {
				query[url.QueryEscape(name)] = append(query[url.QueryEscape(name)], url.QueryEscape(value))
			}
		}
		return events.ALBTargetGroupRequest{
			HTTPMethod: r.Method, Path: r.URL.EscapedPath(), MultiValueQueryStringParameters: query,
			MultiValueHeaders: separate, Body: body, IsBase64Encoded: true,
			RequestContext: events.ALBTargetGroupRequestContext{ELB: events.ELBContext{TargetGroupArn: targetGroup}},
		}
	}
	event := events.APIGatewayV2HTTPRequest{
		Version: "2.0", RouteKey: "$default", RawPath: r.URL.EscapedPath(), RawQueryString: r.URL.RawQuery,
		Headers: joined, Body: body, IsBase64Encoded: true,
		RequestContext: events.APIGatewayV2HTTPRequestContext{
			Stage: "$default", DomainName: r.URL.Host,
			HTTP: events.APIGatewayV2HTTPRequestContextHTTPDescription{Method: r.Method, Path: r.URL.Path, SourceIP: "203.0.113.7"},
		},
	}
	if d == APIGatewayV2 { // a named stage shows in the path
		event.RequestContext.Stage = "live"
		event.RawPath = "/live" + event.RawPath
		event.RequestContext.HTTP.Path = "/live" + r.URL.Path
	}
	for _, cookie := range r.Cookies() {
		event.Cookies = append(event.Cookies, cookie.String())
	}
	delete(event.Headers, "cookie")
	return event
}

func responseFrom(answer []byte) (*http.Response, error) {
	var reply events.APIGatewayV2HTTPResponse // it has the fields of every form
	err := json.Unmarshal(answer, &reply)
	if err != nil || reply.StatusCode == 0 {
		return nil, fmt.Errorf("the function did not answer with a response: %s", answer)
	}
	body, header := []byte(reply.Body), http.Header{}
	if reply.IsBase64Encoded {
		if body, err = base64.StdEncoding.DecodeString(reply.Body); err != nil {
			return nil, err
		}
	}
	for name, value := range reply.Headers {
		header.Set(name, value)
	}
	for name, values := range reply.MultiValueHeaders {
		header[http.CanonicalHeaderKey(name)] = values
	}
	for _, cookie := range reply.Cookies {
		header.Add("Set-Cookie", cookie)
	}
	return &http.Response{StatusCode: reply.StatusCode, Header: header, Body: io.NopCloser(bytes.NewReader(body))}, nil
}
