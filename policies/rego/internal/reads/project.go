package reads

import (
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"
)

var everything = Whole()

// Term converts the parts of value that the shape reads.
func (s *Shape) Term(value *fastjson.Value) *ast.Term { return Converter{}.Term(s, value) }

// A Converter is [Shape.Term] with options.
type Converter struct {
	// Placeholder, if set, gives what stands for each string that is only copied, in the order of [Key.Copied].
	Placeholder func() string
	// Shared, if set, keeps the objects that are converted whole.
	Shared *SharedObjects
}

// SharedObjects lets several shapes use one conversion of an object that they read whole, since that is the same for all.
// The input must not change while it is in use.
type SharedObjects struct {
	mutex sync.Mutex
	terms map[*fastjson.Value]*ast.Term
}

func (o *SharedObjects) term(object *fastjson.Value) *ast.Term {
	o.mutex.Lock()
	defer o.mutex.Unlock()

	if o.terms == nil {
		o.terms = map[*fastjson.Value]*ast.Term{}
	}
	if o.terms[object] == nil {
		o.terms[object] = everything.Term(object)
	}
	return o.terms[object]
}

// Term converts the parts of value that the shape reads.
func (c Converter) Term(s *Shape, value *fastjson.Value) *ast.Term {
	if c.Placeholder != nil && s.isCopied(value) {
		return ast.StringTerm(c.Placeholder())
	}
	if s.needsAll() || s.each != nil && s.each.whole {
		s = everything
	}
	switch value.Type() {
	case fastjson.TypeObject:
		return c.object(s, value)
	case fastjson.TypeArray:
		return c.array(s.item(), value.GetArray())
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

func (c Converter) array(item *Shape, values []*fastjson.Value) *ast.Term {
	if item == nil || len(values) == 0 {
		return ast.InternedEmptyArray
	}
	items := make([]*ast.Term, len(values))
	for i, value := range values {
		items[i] = c.Term(item, value)
	}
	return ast.ArrayTerm(items...)
}

func (c Converter) object(s *Shape, value *fastjson.Value) *ast.Term {
	object := value.GetObject()
	switch {
	case object.Len() == 0:
		return ast.InternedEmptyObject
	case s.whole && c.Shared != nil:
		return c.Shared.term(value)
	case s.whole || s.each != nil:
		return c.allMembers(s, object)
	}
	var room [8][2]*ast.Term
	members := room[:0]
	for _, f := range s.fields {
		if member := object.Get(f.name); member != nil {
			members = append(members, ast.Item(f.key, c.Term(f.shape, member)))
		}
	}
	return ast.ObjectTerm(members...)
}

// allMembers keeps the first of a key that comes twice, as Get does.
func (c Converter) allMembers(s *Shape, object *fastjson.Object) *ast.Term {
	result := ast.NewObjectWithCapacity(object.Len())
	object.Visit(func(name []byte, value *fastjson.Value) {
		key, member := ast.StringTerm(string(name)), c.Term(s.visited(name), value)
		if result.Get(key) == nil {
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
