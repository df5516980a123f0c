package match

import "strings"

// Glob reports whether value fits pattern, in which "*" stands for any run of characters.
func Glob(pattern, value string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	value, ok := strings.CutPrefix(value, prefix)
	if !ok || !wild {
		return ok && value == ""
	}
	for {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(value, part)
		}
		if _, value, ok = strings.Cut(value, part); !ok {
			return false
		}
		pattern = rest
	}
}

// AnyGlob reports whether value fits one of the patterns.
func AnyGlob(patterns []string, value string) bool {
	for _, pattern := range patterns {
		if Glob(pattern, value) {
			return true
		}
	}
	return false
}
