package credential

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"

	"postern.dev/postern/internal/fault"
)

const loginTimeout = 10 * time.Minute

// A Login is who has logged in, and until when.
type Login struct {
	Name      string    `json:"name"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// A Redemption asks the gateway to trade a code for a token.
type Redemption struct {
	Code     string `json:"code"`
	Verifier string `json:"verifier" doc:"The PKCE verifier of the challenge that the code was made for"`
}

// Issued is the answer to a [Redemption].
type Issued struct {
	Login
	Token string `json:"token"`
}

// A Flow is one run of postern login. It signs in through the gateway's console, so that the
// issuer needs no second client, and the command no client secret.
type Flow struct {
	Gateway string
	// Show has the user open a page.
	Show   func(page string)
	Redeem func(context.Context, Redemption) (Issued, error)
}

// Run waits for the browser to bring a code to a port on loopback, and saves the token that the code is good for.
func (f Flow) Run(ctx context.Context) (Login, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return Login{}, fmt.Errorf("listen for the browser: %w", err)
	}

	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	codes := make(chan string, 1)
	server := &http.Server{Handler: receiveCode(state, codes), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it ends only by the Close below
	defer func() { _ = server.Close() }()

	_, port, _ := net.SplitHostPort(listener.Addr().String())
	query := url.Values{"port": {port}, "state": {state}, "challenge": {oauth2.S256ChallengeFromVerifier(verifier)}}
	f.Show(canonical(f.Gateway) + "/console/login?" + query.Encode())

	select {
	case <-ctx.Done():
		return Login{}, fault.Timeout.Errorf("the sign-in was not finished in the browser: %w", ctx.Err())
	case code := <-codes:
		issued, err := f.Redeem(ctx, Redemption{Code: code, Verifier: verifier})
		if err != nil {
			return Login{}, err
		}
		return issued.Login, save(f.Gateway, issued.Token, issued.ExpiresAt)
	}
}

func receiveCode(state string, codes chan<- string) http.HandlerFunc {
	const done = "You can close this page, and go back to the terminal.\n"
	return func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("state") != state {
			http.Error(w, "This is not the login that the terminal is waiting for.", http.StatusBadRequest)
			return
		}
		// The whole page is sent first, because the server closes as soon as the code is redeemed.
		w.Header().Set("Content-Length", fmt.Sprint(len(done)))
		_, _ = io.WriteString(w, done)
		_ = http.NewResponseController(w).Flush()
		select {
		case codes <- r.FormValue("code"):
		default:
		}
	}
}
