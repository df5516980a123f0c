package policies

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
)

// A Notice tells a policy's author that a source does not do what it seems to. It stops nothing else from loading.
type Notice struct {
	File string `json:"file"`
	// Line is 0 if it is not known.
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
	// Unenforced is set if something that was written to be enforced is not. Commands refuse such a set,
	// and a gateway serves the rest of it and is degraded. Any other notice is a warning.
	Unenforced bool `json:"unenforced,omitempty"`
}

// Unenforced says what is not enforced, and why. The field is a path of keys and indexes within the document, or nothing.
func Unenforced(doc document.Document, message string, field ...string) Notice {
	return Notice{File: doc.File, Line: doc.LineOf(field...), Message: message, Unenforced: true}
}

// Warning is [Unenforced] for what is enforced as it was written, but is likely a mistake.
func Warning(doc document.Document, message string, field ...string) Notice {
	return Notice{File: doc.File, Line: doc.LineOf(field...), Message: message}
}

// Position is "file:line", or only the file.
func (n Notice) Position() string {
	if n.Line == 0 {
		return n.File
	}
	return fmt.Sprintf("%s:%d", n.File, n.Line)
}

func (n Notice) String() string {
	if n.Unenforced {
		return n.Position() + ": not enforced: " + n.Message
	}
	return n.Position() + ": warning: " + n.Message
}

// Notices are the notices of one set.
type Notices []Notice

// Sorted gives each notice once, by file and line.
func (n Notices) Sorted() Notices {
	return slices.Compact(slices.SortedFunc(slices.Values(n), func(a, b Notice) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	}))
}

// Unenforced leaves out the warnings.
func (n Notices) Unenforced() Notices {
	return slices.DeleteFunc(slices.Clone(n), func(notice Notice) bool { return !notice.Unenforced })
}

// Warnings leaves out what is not enforced.
func (n Notices) Warnings() Notices {
	return slices.DeleteFunc(slices.Clone(n), func(notice Notice) bool { return notice.Unenforced })
}

// Err names all that is not enforced, as bad input. It is nil if there are only warnings.
func (n Notices) Err() error {
	var errs []error
	for _, notice := range n.Unenforced() {
		errs = append(errs, fault.Invalid.Errorf("%s", notice))
	}
	return errors.Join(errs...)
}
