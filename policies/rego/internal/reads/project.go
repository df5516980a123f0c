package reads

import (
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"
)

var everything = Whole()

// Term converts the parts of value that the shape reads.
func (s *Shape) Term(value *fastjson.Value) *ast.Term { return s.term(value, nil) }

func (s *Shape) term(value *fastjson.Value, placeholder func() string) *ast.Term {
	if placeholder != nil && s.isCopied(value) {
		return ast.StringTerm(placeholder())
	}
	if s.needsAll() {
		s = everything
	}
	switch value.Type() {
	case fastjson.TypeObject:
		return s.objectTerm(value.GetObject(), placeholder)
	case fastjson.TypeArray:
		item := s.item()
		if item == nil {
			return ast.InternedEmptyArray
		}
		items := make([]*ast.Term, len(value.GetArray()))
		for i, v := range value.GetArray() {
			items[i] = item.term(v, placeholder)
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

func (s *Shape) objectTerm(object *fastjson.Object, placeholder func() string) *ast.Term {
	if !s.whole && s.each == nil {
		var room [8][2]*ast.Term
		members := room[:0]
		for _, f := range s.fields {
			if value := object.Get(f.name); value != nil {
				members = append(members, [2]*ast.Term{f.key, f.shape.term(value, placeholder)})
			}
		}
		return ast.ObjectTerm(members...)
	}
	// Of a key that comes twice the first counts, as it does for Get.
	result := ast.NewObjectWithCapacity(object.Len())
	object.Visit(func(name []byte, value *fastjson.Value) {
		if key, member := ast.StringTerm(string(name)), s.visited(name).term(value, placeholder); result.Get(key) == nil {
			result.Insert(key, member)
		}
	})
	return ast.NewTerm(result)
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
