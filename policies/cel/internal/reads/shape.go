package reads

import (
	"slices"
	"unique"
)

// A shape is how much of a value is needed. Every shape has the value's type, and whether it is empty.
// The shape of an optional is that of what it holds. Nil is no need at all. A shape is never edited.
type shape struct {
	// fields are needed of a map, and so is whether it has them.
	fields []field
	// items, if set, is needed of each item of a list. So are a list's length, a map's keys, and all of any other value.
	items *shape
	// values, if set, is needed of each value of a map. It comes only with items.
	values *shape
	// size counts the shapes below this one.
	size int
}

type field struct {
	name  string
	shape *shape
}

var (
	// least is the type, and whether the value is empty.
	least = &shape{}
	// length is enough to tell any value's size.
	length = each(least, nil)
	whole  = newWhole()
)

func newWhole() *shape {
	s := new(shape)
	s.items, s.values = s, s
	return s
}

func newShape(fields []field, items, values *shape) *shape {
	s := &shape{fields: fields, items: items, values: values, size: items.count() + values.count()}
	for _, f := range fields {
		s.size += f.shape.count()
	}
	return s
}

func (s *shape) count() int {
	if s == nil {
		return 0
	}
	return 1 + s.size
}

func member(name string, needed *shape) *shape { return newShape([]field{{name, needed}}, nil, nil) }

func each(items, values *shape) *shape { return newShape(nil, items, values) }

// packed copies a shape into little memory, with names that all shapes share. Between two reviews other programs
// empty the processor's caches, so a key costs about as much as the memory that it touches.
func (s *shape) packed() *shape {
	shapes, fields := make([]shape, 0, s.count()), make([]field, 0, s.size)
	var pack func(*shape) *shape
	pack = func(s *shape) *shape {
		if s == nil || s == least || s == whole {
			return s
		}
		shapes, fields = append(shapes, *s), append(fields, s.fields...)
		copied := &shapes[len(shapes)-1]
		copied.fields = fields[len(fields)-len(s.fields):]
		for i, f := range s.fields {
			copied.fields[i] = field{unique.Make(f.name).Value(), pack(f.shape)}
		}
		copied.items, copied.values = pack(s.items), pack(s.values)
		return copied
	}
	return pack(s)
}

// union needs all that either does.
func union(a, b *shape) *shape {
	switch {
	case a == nil || a == b || b == whole:
		return b
	case b == nil || a == whole:
		return a
	}
	fields := slices.Clone(a.fields)
	for _, added := range b.fields {
		if i := slices.IndexFunc(fields, func(f field) bool { return f.name == added.name }); i >= 0 {
			fields[i].shape = union(fields[i].shape, added.shape)
		} else {
			fields = append(fields, added)
		}
	}
	return newShape(fields, union(a.items, b.items), union(a.values, b.values))
}
