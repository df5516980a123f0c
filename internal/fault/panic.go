package fault

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"runtime"
	"runtime/debug"
)

// A Panic is a recovered panic without its value, which could hold a Secret's data.
type Panic struct { //nolint:errname // fault.Panic reads better than fault.PanicError
	// Cause is the message if Go's runtime panicked, as on a nil pointer, and otherwise only the value's type.
	Cause     string
	ByRuntime bool
	Stack     string
}

// Recover stops a panic and passes it to handle. Defer it. It is the project's only call of recover.
func Recover(handle func(*Panic)) {
	value := recover()
	if value == nil {
		return
	}
	caught := &Panic{Cause: fmt.Sprintf("a value of type %T", value), Stack: string(debug.Stack())}
	if cause, ok := value.(runtime.Error); ok && declaredByRuntime(reflect.TypeOf(value)) {
		caught.Cause, caught.ByRuntime = cause.Error(), true
	}
	handle(caught)
}

// declaredByRuntime tells the runtime's errors from another package's that have the same methods.
func declaredByRuntime(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath() == "runtime"
}

func (p *Panic) Error() string {
	if p.ByRuntime {
		return "it panicked: " + p.Cause
	}
	return "it panicked"
}

// Log writes the cause and the stack as an error, after the given attributes.
func (p *Panic) Log(ctx context.Context, log *slog.Logger, message string, attributes ...any) {
	log.ErrorContext(ctx, message, append(attributes, "panic", p.Cause, "stack", p.Stack)...)
}
