package forge

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"net/http"

	"postern.dev/postern/internal/document/clip"
	"postern.dev/postern/internal/fault"
)

// A Delivery is all that Postern takes from a webhook: what to read again. It names a
// pull request, or a commit whose checks have changed, or says why it is ignored.
type Delivery struct {
	Repo   string
	Number int
	Commit string
	Checks []string

	Ignored string
}

// Receive verifies a webhook and reads it. It does not look at the body until the signature is verified.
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
		authentic = c.verifySignature(header, body, secret, c.options.Now()) || authentic
	}
	if !authentic {
		return Delivery{}, fault.Unauthorized.Errorf("the delivery's signature is missing, wrong or too old")
	}
	delivery, err := c.parseDelivery(header, body)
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

func ignored(what, name string) Delivery {
	return Delivery{Ignored: "the " + what + " " + clip.Runes(name, 60) + " changes no preview"}
}

func notACommand() Delivery {
	return Delivery{Ignored: "the comment is not a command on a pull request"}
}

func sign(key, message []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(message)
	return mac.Sum(nil)
}
