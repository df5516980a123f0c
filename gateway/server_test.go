package gateway_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// serve gives the gateway's address, and a function that stops it and gives Serve's result.
func serve(t *testing.T, options gateway.Options, tlsConfig *tls.Config, delay time.Duration) (string, func() error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	ctx, stop := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- gateway.New(options).Serve(ctx, listener, tlsConfig, delay) }()
	return listener.Addr().String(), func() error { stop(); return <-result }
}

func status(method, address string, tlsConfig *tls.Config) (int, error) {
	request, err := http.NewRequest(method, address, nil)
	if err != nil {
		return 0, err
	}
	response, err := (&http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func TestShutdownTurnsUnreadyKeepsServingThenDrains(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}), make(chan struct{})
	address, stop := serve(t, gateway.Options{Table: table(func(ctx context.Context, _ functions.Request) (functions.Response, error) {
		close(arrived)
		<-release
		return functions.Response{}, ctx.Err()
	})}, nil, 3*time.Second)

	inFlight, stopped := make(chan int), make(chan error)
	go func() { code, _ := status(http.MethodPost, "http://"+address+"/hook", nil); inFlight <- code }()
	<-arrived
	go func() { stopped <- stop() }()
	for _, want := range []int{http.StatusServiceUnavailable, 0} { // 0: the listener has closed
		sandboxtest.Eventually(t, func() error {
			if code, _ := status(http.MethodGet, "http://"+address+"/readyz", nil); code != want {
				return fmt.Errorf("/readyz gave %d, want %d", code, want)
			}
			return nil
		})
	}
	close(release)
	if code := <-inFlight; code != http.StatusOK {
		t.Errorf("the call in flight got %d", code)
	}
	must.Succeed(t, <-stopped)
}

func TestDuringTheShutdownDelayCallersAreToldToReconnect(t *testing.T) {
	t.Parallel()
	address, stop := serve(t, gateway.Options{}, nil, 3*time.Second)
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	closes := func() bool {
		response, err := (&http.Client{Transport: transport}).Get("http://" + address + "/healthz")
		must.Succeed(t, err)
		must.Get(io.Copy(io.Discard, response.Body))(t)
		must.Succeed(t, response.Body.Close())
		return response.Close
	}
	if closes() {
		t.Fatal("the connection was not kept before the shutdown")
	}

	stopped := make(chan error)
	go func() { stopped <- stop() }()
	for !closes() { // Once the listener has closed, this fails the test.
		time.Sleep(10 * time.Millisecond)
	}
	must.Succeed(t, <-stopped)
}

func TestARefusedCallThatStallsLosesItsConnection(t *testing.T) {
	t.Parallel()
	address, _ := serve(t, gateway.Options{Timeout: 100 * time.Millisecond}, nil, 0)
	connection, err := net.Dial("tcp", address)
	must.Succeed(t, err)
	defer func() { _ = connection.Close() }()
	must.Succeed(t, connection.SetDeadline(time.Now().Add(sandboxtest.Patience/2)))
	_, err = io.WriteString(connection, "POST /nowhere HTTP/1.1\r\nHost: a\r\nContent-Length: 10\r\n\r\nhalf")
	must.Succeed(t, err)
	_, err = io.ReadAll(connection)
	must.Succeed(t, err)
}

func TestClientCertificatesAndARenewedServerCertificate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write := func(name string) loopback.Certificate {
		certificate, err := loopback.WriteCertificate(dir, name)
		must.Succeed(t, err)
		return certificate
	}
	server, apiserver, stranger := write("server"), write("apiserver"), write("stranger")
	source, err := gateway.CertificateFiles(server.CertFile, server.KeyFile, slog.New(slog.DiscardHandler))
	must.Succeed(t, err)
	tlsConfig, err := gateway.TLSConfig(source, apiserver.CertFile)
	must.Succeed(t, err)
	call := func(address string, as loopback.Certificate) int {
		pair, err := tls.LoadX509KeyPair(as.CertFile, as.KeyFile)
		must.Succeed(t, err)
		client := server.Trust()
		client.Certificates = []tls.Certificate{pair}
		code, _ := status(http.MethodPost, "https://"+address+"/hook", client)
		return code
	}

	options := gateway.Options{Table: table(echoParams), ClientCertificates: true}
	anyName, _ := serve(t, options, tlsConfig.Clone(), 0)
	options.ClientNames = []string{"someone-else"}
	oneName, _ := serve(t, options, tlsConfig.Clone(), 0)
	known, unknown, misnamed := call(anyName, apiserver), call(anyName, stranger), call(oneName, apiserver)
	if known != 200 || unknown == 200 || misnamed != 401 {
		t.Errorf("the apiserver got %d, a stranger %d, and another name %d", known, unknown, misnamed)
	}

	server = write("server")
	sandboxtest.Eventually(t, func() error {
		if code := call(anyName, apiserver); code != http.StatusOK {
			return fmt.Errorf("trusting only the new certificate gave %d", code)
		}
		return nil
	})
}

func TestHTTP2IsOnlyForACallerThatOffersNothingElse(t *testing.T) {
	t.Parallel()
	server := must.Get(loopback.WriteCertificate(t.TempDir(), "server"))(t)
	source := must.Get(gateway.CertificateFiles(server.CertFile, server.KeyFile, slog.New(slog.DiscardHandler)))(t)
	address, _ := serve(t, gateway.Options{Table: table(echoParams)}, must.Get(gateway.TLSConfig(source, ""))(t), 0)
	for want, offered := range map[string][]string{"http/1.1": {"h2", "http/1.1"}, "h2": {"h2"}} {
		client := server.Trust()
		client.NextProtos = offered
		connection := must.Get(tls.Dial("tcp", address, client))(t)
		if got := connection.ConnectionState().NegotiatedProtocol; got != want {
			t.Errorf("a caller that offered %v got %q, want %q", offered, got, want)
		}
		must.Succeed(t, connection.Close())
	}
}

func TestTheClientGetsWhatACallInProcessGets(t *testing.T) {
	t.Parallel()
	routes := table(func(_ context.Context, request functions.Request) (functions.Response, error) {
		return functions.Response{}, fault.Conflict.Errorf("%s %s %s", request.Params["id"], request.Query.Get("q"), request.Body)
	})
	address, _ := serve(t, gateway.Options{Table: routes, APIToken: accepts("t")}, nil, 0)
	client, err := gateway.NewClient("http://"+address+"/", "t", "")
	must.Succeed(t, err)
	request := functions.Request{Params: map[string]string{"id": "a/b?"}, Query: map[string][]string{"q": {"c&d"}}, Body: []byte("e")}
	for _, caller := range []functions.Caller{routes, client} {
		_, err := caller.Call(t.Context(), http.MethodPost, "/api/{id}", request)
		if fault.KindOf(err) != fault.Conflict || err.Error() != "a/b? c&d e" {
			t.Errorf("%T: got %v", caller, err)
		}
	}
}
