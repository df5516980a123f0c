package credential

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
)

// A savedLogin is a file in the user's configuration folder. Each gateway has its own, so that a token goes to no other.
type savedLogin struct {
	Gateway   string    `json:"gateway"`
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expiresAt"`
}

func canonical(gateway string) string { return strings.TrimRight(gateway, "/") }

func fileFor(gateway string) (string, error) {
	folder, err := os.UserConfigDir()
	return filepath.Join(folder, "postern", "logins", naming.UniqueSlug(canonical(gateway), canonical(gateway))+".json"), err
}

func save(gateway, token string, expiry time.Time) error {
	path, err := fileFor(gateway)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	text, err := json.Marshal(savedLogin{Gateway: canonical(gateway), Token: token, ExpiresAt: expiry})
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

// saved gives "" for a user who has not logged in.
func saved(gateway string, now time.Time) (string, error) {
	path, homeless := fileFor(gateway)
	text, err := os.ReadFile(path)
	if homeless != nil || errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}

	var login savedLogin
	if json.Unmarshal(text, &login) != nil || login.Gateway != canonical(gateway) || !now.Before(login.ExpiresAt) {
		return "", fault.Unauthorized.Errorf("the login to %s has ended; run postern login", gateway)
	}
	return login.Token, nil
}

// Logout forgets the token for a gateway, if there is one.
func Logout(gateway string) error {
	path, err := fileFor(gateway)
	if err != nil {
		return err
	}
	return os.RemoveAll(path)
}
