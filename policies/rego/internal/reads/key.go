package reads

import (
	"encoding/binary"

	"github.com/valyala/fastjson"
)

// A Key encodes the parts of an input that a shape reads. It refers to the input's memory.
type Key struct {
	// Text is the same for two inputs only if they look the same to the rule.
	Text []byte
	// Copied holds the strings that Text leaves out because the rule only copies them. [Key.AddShown] fills it.
	Copied [][]byte

	shown      []shownValue
	candidates []*fastjson.Value
}

type shownValue struct {
	value  *fastjson.Value
	copied bool
}

// Encode writes what can decide whether the rule finds anything. It reuses the key's memory.
func (k *Key) Encode(s *Shape, value *fastjson.Value) {
	*k = Key{k.Text[:0], k.Copied[:0], k.shown[:0], k.candidates[:0]}
	k.add(s, value)
	k.addEqualities(s, value)
}

// AddShown adds what the rule's results may show, and reports whether there is any such thing.
func (k *Key) AddShown() bool {
	for _, shown := range k.shown {
		if shown.copied {
			k.Text = append(k.Text, '_')
			k.Copied = append(k.Copied, shown.value.GetStringBytes())
		} else {
			k.add(everything, shown.value)
		}
	}
	return len(k.shown) > 0
}

func (k *Key) add(s *Shape, value *fastjson.Value) {
	switch {
	case value == nil:
		k.Text = append(k.Text, '-')
		return
	case s.whole:
		s = everything
	case s.proposed && !s.isCopied(value):
		k.Text, s = append(k.Text, '!'), everything
	case s.shown || s.proposed:
		k.shown = append(k.shown, shownValue{value, s.isCopied(value)})
	}
	kind := value.Type()
	k.Text = append(k.Text, byte(kind))
	switch {
	case kind == fastjson.TypeObject && (s.whole || s.each != nil):
		k.addLength(value.GetObject().Len())
		value.GetObject().Visit(func(name []byte, member *fastjson.Value) {
			k.addText(name)
			k.add(s.visited(name), member)
		})
	case kind == fastjson.TypeObject:
		object := value.GetObject()
		for _, f := range s.fields {
			k.add(f.shape, object.Get(f.name))
		}
	case kind == fastjson.TypeArray && (s.whole || s.each != nil):
		k.addLength(len(value.GetArray()))
		for _, item := range value.GetArray() {
			k.add(s.item(), item)
		}
	case kind == fastjson.TypeString && (s.whole || s.scalar):
		k.addText(value.GetStringBytes())
	case kind == fastjson.TypeString && len(s.tests) > 0:
		k.Text = binary.AppendUvarint(k.Text, s.answers(value.GetStringBytes()))
	case kind == fastjson.TypeNumber && (s.whole || s.scalar):
		k.Text = append(value.MarshalTo(k.Text), ';')
	}
}

func (k *Key) addLength(length int) { k.Text = binary.AppendUvarint(k.Text, uint64(length)) }

func (k *Key) addText(text []byte) {
	k.addLength(len(text))
	k.Text = append(k.Text, text...)
}
