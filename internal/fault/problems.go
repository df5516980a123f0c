package fault

import "fmt"

// Problems collects what is wrong with an input, so that one error can name all of it. Pass it to errors.Join.
type Problems []error

// Addf records a message.
func (p *Problems) Addf(format string, arguments ...any) {
	*p = append(*p, fmt.Errorf(format, arguments...))
}

// Require records a message unless the condition holds.
func (p *Problems) Require(condition bool, format string, arguments ...any) {
	if !condition {
		p.Addf(format, arguments...)
	}
}

// Add records err, unless it is nil. The key, if there is one, leads the message.
func (p *Problems) Add(key string, err error) {
	switch {
	case err == nil:
	case key == "":
		*p = append(*p, err)
	default:
		p.Addf("%s: %w", key, err)
	}
}
