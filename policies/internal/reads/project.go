package reads

import (
	"encoding/binary"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"
)

var everything = Whole()

// Term converts the parts of value that the shape reads.
func (s *Shape) Term(value *fastjson.Value) *ast.Term {
	if s.needsAll() {
		s = everything
	}
	switch value.Type() {
	case fastjson.TypeObject:
		return s.objectTerm(value.GetObject())
	case fastjson.TypeArray:
		item := s.item()
		if item == nil {
			return ast.InternedEmptyArray
		}
		items := make([]*ast.Term, len(value.GetArray()))
		for i, v := range value.GetArray() {
			items[i] = item.Term(v)
		}
		return ast.ArrayTerm(items...)
	case fastjson.TypeString:
		return ast.StringTerm(string(value.GetStringBytes()))
	case fastjson.TypeNumber:
		var digits [32]byte
		return ast.NewTerm(ast.Number(value.MarshalTo(digits[:0])))
	case fastjson.TypeNull:
		return ast.InternedNullTerm
	}
	return ast.InternedTerm(value.GetBool())
}

func (s *Shape) objectTerm(object *fastjson.Object) *ast.Term {
	if !s.whole && s.each == nil {
		var room [8][2]*ast.Term
		members := room[:0]
		for _, f := range s.fields {
			if value := object.Get(f.name); value != nil {
				members = append(members, [2]*ast.Term{f.key, f.shape.Term(value)})
			}
		}
		return ast.ObjectTerm(members...)
	}
	// Of a key that comes twice the first counts, as it does for Get.
	result := ast.NewObjectWithCapacity(object.Len())
	object.Visit(func(name []byte, value *fastjson.Value) {
		if key := ast.StringTerm(string(name)); result.Get(key) == nil {
			result.Insert(key, s.visited(name).Term(value))
		}
	})
	return ast.NewTerm(result)
}

// AppendKey appends an encoding of the parts of value that the shape reads. Two values with
// one key look the same to the rule; without shown, they still agree on whether it finds anything.
func (s *Shape) AppendKey(key []byte, value *fastjson.Value, shown bool) []byte {
	return s.appendRivalry(s.appendKey(key, value, shown), value)
}

func (s *Shape) appendKey(key []byte, value *fastjson.Value, shown bool) []byte {
	if value == nil {
		return append(key, '-')
	}
	if s.whole || s.shown && shown {
		s = everything
	}
	kind := value.Type()
	key = append(key, byte(kind))
	switch {
	case kind == fastjson.TypeObject && (s.whole || s.each != nil):
		key = binary.AppendUvarint(key, uint64(value.GetObject().Len()))
		value.GetObject().Visit(func(name []byte, member *fastjson.Value) {
			key = s.visited(name).appendKey(appendText(key, name), member, shown)
		})
	case kind == fastjson.TypeObject:
		for _, f := range s.fields {
			key = f.shape.appendKey(key, value.GetObject().Get(f.name), shown)
		}
	case kind == fastjson.TypeArray && (s.whole || s.each != nil):
		key = binary.AppendUvarint(key, uint64(len(value.GetArray())))
		for _, item := range value.GetArray() {
			key = s.item().appendKey(key, item, shown)
		}
	case kind == fastjson.TypeString && (s.whole || s.scalar):
		key = appendText(key, value.GetStringBytes())
	case kind == fastjson.TypeNumber && (s.whole || s.scalar):
		key = append(value.MarshalTo(key), ';')
	}
	return key
}

func appendText(key, text []byte) []byte {
	return append(binary.AppendUvarint(key, uint64(len(text))), text...)
}

func (s *Shape) item() *Shape {
	if s.whole {
		return s
	}
	return s.each
}

func (s *Shape) visited(name []byte) *Shape {
	if s.whole {
		return s
	}
	return s.named(name)
}

// named gives the shape of an object's member, or nil if none is recorded.
func (s *Shape) named(name []byte) *Shape {
	for _, f := range s.fields {
		if f.name == string(name) {
			return f.shape
		}
	}
	return s.each
}
