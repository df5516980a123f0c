package reads

import (
	"encoding/binary"

	"github.com/valyala/fastjson"
)

// A Key encodes the parts of an input that a shape reads.
type Key struct {
	// Text is the same for two inputs only if they look the same to the rule, but for the strings that it only copies.
	Text []byte
	// Copied holds those, each followed by a space.
	Copied []byte

	shown bool
}

// Encode reuses the key's memory. Without shown it leaves out all that is only shown: two inputs
// with one key then still agree on whether the rule finds anything.
func (k *Key) Encode(s *Shape, value *fastjson.Value, shown bool) {
	*k = Key{k.Text[:0], k.Copied[:0], shown}
	k.add(s, value)
	k.addConflicts(s, value)
}

func (k *Key) add(s *Shape, value *fastjson.Value) {
	switch {
	case value == nil:
		k.Text = append(k.Text, '-')
		return
	case k.shown && s.isCopied(value):
		k.Text, k.Copied = append(k.Text, '_'), append(append(k.Copied, value.GetStringBytes()...), ' ')
		return
	case s.whole || s.shown && k.shown:
		s = everything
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
		for _, f := range s.fields {
			k.add(f.shape, value.GetObject().Get(f.name))
		}
	case kind == fastjson.TypeArray && (s.whole || s.each != nil):
		k.addLength(len(value.GetArray()))
		for _, item := range value.GetArray() {
			k.add(s.item(), item)
		}
	case kind == fastjson.TypeString && (s.whole || s.scalar):
		k.addText(value.GetStringBytes())
	case kind == fastjson.TypeNumber && (s.whole || s.scalar):
		k.Text = append(value.MarshalTo(k.Text), ';')
	}
}

func (k *Key) addLength(length int) { k.Text = binary.AppendUvarint(k.Text, uint64(length)) }

func (k *Key) addText(text []byte) {
	k.addLength(len(text))
	k.Text = append(k.Text, text...)
}
