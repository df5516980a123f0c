package stored

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"
)

// cacheKey holds the format's version, and all that decides what a source reads.
func (s *Source) cacheKey() string {
	return fmt.Sprintf("cluster-policies:1:%x", sha256.Sum256(fmt.Appendln(nil, s.Client.Server(), s.Namespaces)))
}

// loadShared takes what another process has read, if that is fresh.
func (s *Source) loadShared(ctx context.Context) bool {
	data, found := s.Cache.Get(ctx, s.cacheKey())
	var shared content
	if !found || json.Unmarshal(data, &shared) != nil || !s.isFresh(shared) {
		return false
	}
	s.keep(shared)
	return true
}

func (s *Source) share(ctx context.Context) {
	if s.Cache == nil {
		return
	}
	if data, err := json.Marshal(s.content); err == nil {
		s.Cache.Set(ctx, s.cacheKey(), data, MaxAge)
	}
}

func (s *Source) isFresh(c content) bool {
	age := s.Now().Sub(c.AsOf)
	return age > -time.Second && age < MaxAge // clocks differ a little between machines
}
