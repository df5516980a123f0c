package forge

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"postern.dev/postern/internal/fault"
)

const (
	signingTokenPrefix = "whsec_"
	signatureTolerance = 5 * time.Minute
)

// verifySignature accepts a plain secret in X-Gitlab-Token. It never accepts a signing token there: that must sign the body.
func (*gitLab) verifySignature(header http.Header, body []byte, secret string, now time.Time) bool {
	if encodedKey, signs := strings.CutPrefix(secret, signingTokenPrefix); signs {
		return signedByGitLab(header, body, encodedKey, now)
	}
	// Comparing digests keeps the time taken from revealing the secret's length.
	presented, wanted := sha256.Sum256([]byte(header.Get("X-Gitlab-Token"))), sha256.Sum256([]byte(secret))
	return hmac.Equal(presented[:], wanted[:])
}

// signedByGitLab follows the Standard Webhooks specification.
func signedByGitLab(header http.Header, body []byte, encodedKey string, now time.Time) bool {
	key, err := base64.StdEncoding.DecodeString(encodedKey)
	if err != nil || len(key) == 0 {
		return false
	}
	timestamp := header.Get("Webhook-Timestamp")
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if err != nil || now.Sub(time.Unix(seconds, 0)).Abs() > signatureTolerance {
		return false
	}
	wanted := "v1," + base64.StdEncoding.EncodeToString(sign(key, append([]byte(header.Get("Webhook-Id")+"."+timestamp+"."), body...)))
	presented := strings.Fields(strings.Join(header.Values("Webhook-Signature"), " "))
	return slices.ContainsFunc(presented, func(signature string) bool { return hmac.Equal([]byte(signature), []byte(wanted)) })
}

// A gitLabPayload leaves out the timestamps, which come in several formats.
type gitLabPayload struct {
	Kind    string `json:"object_kind"`
	Project struct {
		Path string `json:"path_with_namespace"`
	}
	Attributes struct {
		IID               int
		Action, Note, SHA string
	} `json:"object_attributes"`

	// note
	MergeRequest struct{ IID int } `json:"merge_request"`
	// pipeline
	Builds []struct{ Name string }
	// build
	SHA       string
	BuildName string `json:"build_name"`
}

// parseDelivery goes by the body, since the header of a system hook is the same for every kind.
func (*gitLab) parseDelivery(_ http.Header, body []byte) (Delivery, error) {
	var payload gitLabPayload
	err := json.Unmarshal(body, &payload)
	if !slices.Contains([]string{"merge_request", "note", "pipeline", "build"}, payload.Kind) && (err == nil || payload.Kind != "") {
		return ignored("event", payload.Kind), nil // whatever its other fields hold
	}
	if err != nil {
		return Delivery{}, fault.Invalid.Errorf("the delivery's body: %w", err)
	}
	return payload.delivery(), nil
}

func (p gitLabPayload) delivery() Delivery {
	repo := p.Project.Path
	switch p.Kind {
	case "build":
		return Delivery{Repo: repo, Commit: p.SHA, Checks: []string{p.BuildName}}
	case "pipeline":
		delivery := Delivery{Repo: repo, Commit: p.Attributes.SHA}
		for _, build := range p.Builds {
			delivery.Checks = append(delivery.Checks, build.Name)
		}
		return delivery
	case "note":
		if _, isCommand := commandText(p.Attributes.Note); !isCommand || p.MergeRequest.IID == 0 {
			return notACommand()
		}
		return Delivery{Repo: repo, Number: p.MergeRequest.IID}
	}
	switch p.Attributes.Action {
	case "open", "reopen", "update", "close", "merge", "": // the Test button sends none
		return Delivery{Repo: repo, Number: p.Attributes.IID}
	}
	return ignored("action", p.Attributes.Action)
}
