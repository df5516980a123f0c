package policies

import (
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"postern.dev/postern/policies/internal/reads"
)

// Bounds on what one compiler's functionCache holds.
const (
	maxCachedCalls  = 512
	maxArgumentSize = 64
)

// A functionCache remembers, from one review to the next, the calls of functions that depend
// on nothing but a few short scalars, such as one that parses "128Mi".
type functionCache struct {
	// closed holds those functions, by the last segment of their name.
	closed map[ast.String][]ast.Ref

	mutex   sync.RWMutex
	results map[call]*ast.Term
}

type call struct {
	function  *ast.Term // identifies an entry of closed
	arguments [3]ast.Value
}

func newFunctionCache(compiler *ast.Compiler) *functionCache {
	c := &functionCache{closed: map[ast.String][]ast.Ref{}, results: map[call]*ast.Term{}}
	seen := map[string]bool{}
	for _, module := range compiler.Modules {
		for _, rule := range module.Rules {
			if n := len(rule.Head.Args); n == 0 || n > len(call{}.arguments) {
				continue
			}
			ref := rule.Ref().Copy()
			name, named := ref[len(ref)-1].Value.(ast.String)
			if id := ref.String(); named && !seen[id] {
				seen[id] = true
				if isClosed(compiler, ref) {
					c.closed[name] = append(c.closed[name], ref)
				}
			}
		}
	}
	return c
}

func isClosed(compiler *ast.Compiler, function ast.Ref) bool {
	reach := reads.Reachable(compiler, function)
	for _, ref := range reach.Data {
		if len(compiler.GetRulesForVirtualDocument(ref.GroundPrefix())) == 0 {
			return false // it may be the inventory
		}
	}
	return !reach.Input && !reach.Volatile
}

// identify recognises the key under which OPA caches a call: the function's name, then its arguments.
func (c *functionCache) identify(key ast.Ref) (id call, ok bool) {
	function, isCall := key[0].Value.(ast.Ref)
	if !isCall || len(key)-1 > len(id.arguments) {
		return id, false
	}
	for i, argument := range key[1:] {
		switch value := argument.Value.(type) {
		case ast.String:
			ok = len(value) <= maxArgumentSize
		case ast.Number:
			ok = len(value) <= maxArgumentSize
		default:
			ok = false
		}
		if id.arguments[i] = argument.Value; !ok {
			return id, false
		}
	}
	name, _ := function[len(function)-1].Value.(ast.String)
	for _, candidate := range c.closed[name] {
		if candidate.Equal(function) {
			id.function = candidate[len(candidate)-1]
			return id, true
		}
	}
	return id, false
}

// A ruleCache is OPA's own cache of rules and calls, with a functionCache behind it.
type ruleCache struct {
	topdown.VirtualCache
	functions *functionCache
	// depth counts the with statements in force, under which a function may mean something else.
	depth   int
	pending map[call]*ast.Term
}

func newRuleCache(functions *functionCache) *ruleCache {
	return &ruleCache{VirtualCache: topdown.NewVirtualCache(), functions: functions}
}

func (c *ruleCache) Push() {
	c.depth++
	c.VirtualCache.Push()
}

func (c *ruleCache) Pop() {
	c.depth--
	c.VirtualCache.Pop()
}

func (c *ruleCache) Get(key ast.Ref) (*ast.Term, bool) {
	if id, ok := c.functions.identify(key); ok && c.depth == 0 {
		c.functions.mutex.RLock()
		result := c.functions.results[id]
		c.functions.mutex.RUnlock()
		if result != nil {
			return result, false
		}
	}
	return c.VirtualCache.Get(key)
}

func (c *ruleCache) Put(key ast.Ref, value *ast.Term) {
	c.VirtualCache.Put(key, value)
	if id, ok := c.functions.identify(key); ok && c.depth == 0 && value != nil && isShortScalar(value.Value) {
		if c.pending == nil {
			c.pending = map[call]*ast.Term{}
		}
		c.pending[id] = value
	}
}

func isShortScalar(value ast.Value) bool {
	text, isText := value.(ast.String)
	return ast.IsScalar(value) && (!isText || len(text) <= 4*maxArgumentSize)
}

// commit publishes the calls of an evaluation that has succeeded. Until then, one could still turn out to conflict.
func (c *ruleCache) commit() {
	if len(c.pending) == 0 {
		return
	}
	c.functions.mutex.Lock()
	defer c.functions.mutex.Unlock()
	for id, value := range c.pending {
		if len(c.functions.results) >= maxCachedCalls {
			clear(c.functions.results)
		}
		c.functions.results[id] = value
	}
	clear(c.pending)
}
