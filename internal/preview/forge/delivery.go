package forge

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"net/http"

	"postern.dev/postern/internal/fault"
)

// A Delivery is all that is believed of a webhook: what to look at. It names a
// pull request, or a commit on which checks have moved, or says why it is ignored.
type Delivery struct {
	Repo   string
	Number int
	Commit string
	Checks []string

	Ignored string
}

// Receive verifies a webhook and reads it. Until the signature holds, its errors tell nothing.
func (c *Client) Receive(ctx context.Context, header http.Header, body []byte) (Delivery, error) {
	if c.config.Secret.IsZero() {
		return Delivery{}, fault.Unauthorized.Errorf("forge %s has no webhook secret, so it refuses every delivery", c.name)
	}
	secrets, err := c.options.Secrets.Values(ctx, c.config.Secret)
	if err != nil {
		return Delivery{}, err
	}
	authentic := false
	for _, secret := range secrets {
		authentic = c.authentic(header, body, secret, c.options.Now()) || authentic
	}
	if !authentic {
		return Delivery{}, fault.Unauthorized.Errorf("the delivery's signature is missing, wrong or too old")
	}
	delivery, err := c.delivery(header, body)
	switch {
	case err != nil || delivery.Ignored != "":
		return delivery, err
	case delivery.Repo == "":
		return Delivery{}, fault.Invalid.Errorf("the delivery names no repo")
	case delivery.Number <= 0 && delivery.Commit == "":
		return Delivery{}, fault.Invalid.Errorf("the delivery names no pull request or commit")
	}
	return delivery, nil
}

func decodePayload[T any](body []byte) (T, error) {
	var payload T
	if err := json.Unmarshal(body, &payload); err != nil {
		return payload, fault.Invalid.Errorf("the delivery's body: %w", err)
	}
	return payload, nil
}

func ignored(what, name string) Delivery {
	return Delivery{Ignored: "the " + what + " " + Clip(name, 60) + " changes no preview"}
}

func notAnApproval() Delivery { return Delivery{Ignored: "the comment approves no pull request"} }

func sign(key []byte, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, key)
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}
