// Package caller carries who is asking, and what they may do, from whatever authenticated a call to whatever checks or
// records it. Start at [Admit].
package caller

import "context"

// Postern is the caller of what nobody asked for, such as an expiry.
const Postern = "postern"

type key struct{}

// With names the caller of all that is done under a context. The name is shown to people, and grants nothing.
func With(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, key{}, name)
}

// Name gives the caller, or [Postern] if none has been named.
func Name(ctx context.Context) string {
	if name, named := ctx.Value(key{}).(string); named {
		return name
	}
	return Postern
}
