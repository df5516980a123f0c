package config

import "postern.dev/postern/internal/identity"

// Access is who may call the gateway, besides the holders of the API token.
type Access identity.Config
