package identity

import (
	"context"
	"fmt"
)

// Probe fetches an issuer's keys afresh, and unlike a caller's refusal says why it cannot.
func (a *Authority) Probe(ctx context.Context, issuer string) (detail string, _ error) {
	fetched, err := a.issuers[issuer].fetch(ctx)
	return fmt.Sprintf("signing keys: %d", len(fetched.keys)), err
}

// CheckClientSecrets reports a client secret that cannot be read, or cannot sign sessions.
func (a *Authority) CheckClientSecrets(ctx context.Context) error {
	for _, name := range a.SignInIssuers() {
		if _, err := a.readClientSecrets(ctx, name); err != nil {
			return fmt.Errorf("issuers.%s.clientSecret: %w", name, err)
		}
	}
	return nil
}
