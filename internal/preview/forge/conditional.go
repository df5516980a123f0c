package forge

import (
	"encoding/json"
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"
)

// An answer is kept with only the fields that Postern reads, so most take a few hundred bytes.
const (
	maxKeptAnswers     = 2048
	maxKeptAnswerBytes = 32 << 10
)

// An answerCache lets a read be conditional: GitHub does not count a 304 against the hour's quota. A nil one keeps nothing.
type answerCache struct {
	byAddress *lru.Cache[string, keptAnswer]
}

type keptAnswer struct {
	etag, link string
	body       []byte
}

func newAnswerCache() *answerCache {
	byAddress, _ := lru.New[string, keptAnswer](maxKeptAnswers) // it fails only for a size below 1
	return &answerCache{byAddress}
}

func (c call) address() string { return c.path + "?" + c.query.Encode() }

func (a *answerCache) get(c call) (kept keptAnswer) {
	if a != nil && c.method == http.MethodGet {
		kept, _ = a.byAddress.Get(c.address())
	}
	return kept
}

func keepAnswer[T any](a *answerCache, c call, header http.Header, value T) {
	if a == nil || c.method != http.MethodGet {
		return
	}
	body, err := json.Marshal(value)
	// A last page that is full keeps its ETag when another page comes after it.
	var items []json.RawMessage
	mayGainNext := json.Unmarshal(body, &items) == nil && len(items) >= pageSize && !hasNextPage(header)
	if err != nil || mayGainNext || len(body) > maxKeptAnswerBytes {
		a.byAddress.Remove(c.address())
		return
	}
	a.byAddress.Add(c.address(), keptAnswer{etag: header.Get("ETag"), link: header.Get("Link"), body: body})
}
