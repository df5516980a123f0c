package wire

import (
	"context"

	"postern.dev/postern/policies/kyverno/image"
)

// imageMetadata reads from the registries that the configuration lists. It is nil if there are none.
func (p *Process) imageMetadata() func(context.Context, string) (map[string]any, error) {
	settings := p.Config.PolicyLoading
	var registries []image.Registry
	for _, prefix := range settings.ImageRegistries {
		registries = append(registries, image.Registry{Prefix: prefix, Token: p.secretReader(settings.ImageRegistryTokens[prefix])})
	}
	if len(registries) == 0 {
		return nil
	}
	return image.NewRegistries(registries, p.Now).Metadata
}
