package rego

import (
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"postern.dev/postern/policies/rego/internal/reads"
)

// Bounds on what one compiler's functionCache holds.
const (
	maxCachedCalls  = 512
	maxArgumentSize = 64
)

// A functionIndex holds some functions, by the last segment of their name.
type functionIndex map[ast.String][]ast.Ref

type call struct {
	function  *ast.Term // identifies an entry of a functionIndex
	arguments [3]ast.Value
}

func (x functionIndex) add(function ast.Ref) {
	if name, named := function[len(function)-1].Value.(ast.String); named {
		x[name] = append(x[name], function.Copy())
	}
}

// identify recognises the key under which OPA caches a call: the function's name, then its arguments.
func (x functionIndex) identify(key ast.Ref, accepts func(argument ast.Value) bool) (id call, ok bool) {
	function, isCall := key[0].Value.(ast.Ref)
	if !isCall || len(key)-1 > len(id.arguments) {
		return id, false
	}
	for i, argument := range key[1:] {
		id.arguments[i] = argument.Value
		if !accepts(argument.Value) {
			return id, false
		}
	}
	name, _ := function[len(function)-1].Value.(ast.String)
	for _, candidate := range x[name] {
		if candidate.Equal(function) {
			id.function = candidate[len(candidate)-1]
			return id, true
		}
	}
	return id, false
}

// A functionCache remembers, from one review to the next, the calls of functions that depend
// on nothing but a few short scalars, such as one that parses "128Mi".
type functionCache struct {
	closed     functionIndex // those functions
	predicates predicates

	mutex   sync.RWMutex
	results map[call]*ast.Term
}

func newFunctionCache(compiler *ast.Compiler) *functionCache {
	c := &functionCache{closed: functionIndex{}, predicates: findPredicates(compiler), results: map[call]*ast.Term{}}
	seen := map[string]bool{}
	for _, module := range compiler.Modules {
		for _, rule := range module.Rules {
			if n := len(rule.Head.Args); n == 0 || n > len(call{}.arguments) {
				continue
			}
			if name := rule.Ref().String(); !seen[name] {
				seen[name] = true
				if isClosed(compiler, rule.Ref()) {
					c.closed.add(rule.Ref())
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

func (c *functionCache) identify(key ast.Ref) (call, bool) {
	return c.closed.identify(key, func(argument ast.Value) bool {
		switch value := argument.(type) {
		case ast.String:
			return len(value) <= maxArgumentSize
		case ast.Number:
			return len(value) <= maxArgumentSize
		}
		return false
	})
}

// A ruleCache is OPA's own cache of rules and calls, with a functionCache behind it.
type ruleCache struct {
	topdown.VirtualCache
	functions *functionCache
	// depth counts the with statements in force, under which a function may mean something else.
	depth   int
	pending map[call]*ast.Term
	// tried holds the calls of predicates that have begun. Rego has no recursion, so one that comes again has ended.
	tried map[call]bool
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
	value, undefined := c.VirtualCache.Get(key)
	if value == nil && c.hasFailed(key) {
		return ast.InternedTerm(false), false
	}
	return value, undefined
}

// hasFailed reports whether a predicate's call, which has left no result, was tried before.
func (c *ruleCache) hasFailed(key ast.Ref) bool {
	id, ok := c.functions.predicates.identify(key)
	if !ok || c.tried[id] {
		return ok
	}
	if c.tried == nil {
		c.tried = map[call]bool{}
	}
	c.tried[id] = true
	return false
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
