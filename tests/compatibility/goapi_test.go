package compatibility_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
)

const modulePath = "postern.dev/postern/"

var publicPackages = []string{"app", "capability", "capability/capabilitytest", "plan", "kubeclient"}

func TestTheGoAPI(t *testing.T) {
	t.Parallel()
	exported := exportedObjects(t)
	api := goAPI{publicNames: map[*types.TypeName]string{}}
	for _, object := range exported {
		api.learnName(object)
	}
	for _, object := range exported {
		api.addObject(object)
	}
	api.facts.expectReleased(t, "go-api.txt")
}

// exportedObjects reads the public packages as the compiler left them.
func exportedObjects(t *testing.T) []types.Object {
	t.Helper()
	compiled := map[string]string{}
	listed := goTool(t, "list", "-trimpath", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./app", "./capability/...", "./plan")
	for line := range strings.Lines(listed) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })

	var objects []types.Object
	for _, folder := range publicPackages {
		scope := must.Get(packages.Import(modulePath + folder))(t).Scope()
		for _, name := range scope.Names() {
			if token.IsExported(name) {
				objects = append(objects, scope.Lookup(name))
			}
		}
	}
	return objects
}

// A goAPI lists what a program outside the module can rely on. That leaves out the names of parameters and of internal types.
type goAPI struct {
	facts listing
	// publicNames has the name by which a program knows a type, which for an internal one is an alias.
	publicNames map[*types.TypeName]string
	// expanding holds the types without a public name whose members are being listed, since they may refer to themselves.
	expanding []*types.TypeName
}

func publicName(object types.Object) string { return object.Pkg().Name() + "." + object.Name() }

func (a *goAPI) learnName(object types.Object) {
	_, isType := object.(*types.TypeName)
	named, isNamed := types.Unalias(object.Type()).(*types.Named)
	if isType && isNamed && isOurs(named) && a.publicNames[named.Obj()] == "" {
		a.publicNames[named.Obj()] = publicName(object)
	}
}

func isOurs(named *types.Named) bool {
	return named.Obj().Pkg() != nil && strings.HasPrefix(named.Obj().Pkg().Path(), modulePath)
}

func (a *goAPI) addObject(object types.Object) {
	name := publicName(object)
	switch object := object.(type) {
	case *types.Const:
		a.facts.add(name, "const", a.spell(name, object.Type()), "=", object.Val().ExactString())
	case *types.Var:
		a.facts.add(name, "var", a.spell(name, object.Type()))
	case *types.Func:
		a.facts.add(name, a.spell(name, object.Type()))
	case *types.TypeName:
		a.addType(name, types.Unalias(object.Type()))
	}
}

func (a *goAPI) addType(name string, goType types.Type) {
	named, isNamed := goType.(*types.Named)
	if !isNamed || !isOurs(named) {
		a.facts.add(name, "=", a.spell(name, goType))
		return
	}
	a.facts.add(name, "type"+a.spellTypeParameters(name, named.TypeParams()), a.spell(name, named.Underlying()))
	if types.Comparable(named) {
		a.facts.add(name, "is comparable")
	}

	for receiver, methods := range map[string]*types.MethodSet{
		"value": types.NewMethodSet(named), "pointer": types.NewMethodSet(types.NewPointer(named)),
	} {
		for method := range methods.Methods() {
			if method.Obj().Exported() {
				member := name + "." + method.Obj().Name()
				a.facts.add(member, "on a", receiver, a.spell(member, method.Type()))
			}
		}
	}
}

// spell writes a type that is used by owner. The fields of a struct become facts of their own, so that one can be added.
func (a *goAPI) spell(owner string, goType types.Type) string {
	switch goType := types.Unalias(goType).(type) {
	case *types.Named:
		return a.spellNamed(owner, goType)
	case *types.TypeParam:
		return fmt.Sprint("T", goType.Index())
	case *types.Pointer:
		return "*" + a.spell(owner, goType.Elem())
	case *types.Slice:
		return "[]" + a.spell(owner, goType.Elem())
	case *types.Map:
		return "map[" + a.spell(owner, goType.Key()) + "]" + a.spell(owner, goType.Elem())
	case *types.Signature:
		return a.spellSignature(owner, goType)
	case *types.Interface:
		return a.spellInterface(owner, goType)
	case *types.Struct:
		a.addFields(owner, goType)
		return "struct"
	default:
		return goType.String()
	}
}

func (a *goAPI) spellNamed(owner string, named *types.Named) string {
	name := a.publicNames[named.Obj()]
	switch {
	case named.Obj().Pkg() == nil:
		return named.String()
	case !isOurs(named):
		name = named.Obj().Pkg().Path() + "." + named.Obj().Name()
	case name == "":
		// A program cannot name this type, but it can use the members of a value that it is given.
		if !slices.Contains(a.expanding, named.Obj()) {
			a.expanding = append(a.expanding, named.Obj())
			a.addType(owner+"(internal)", named)
			a.expanding = a.expanding[:len(a.expanding)-1]
		}
		return "(internal)"
	}

	var arguments []string
	for argument := range named.TypeArgs().Types() {
		arguments = append(arguments, a.spell(owner, argument))
	}
	return name + bracketed(arguments)
}

func (a *goAPI) spellSignature(owner string, signature *types.Signature) string {
	spellAll := func(tuple *types.Tuple) string {
		var spelt []string
		for variable := range tuple.Variables() {
			spelt = append(spelt, a.spell(owner, variable.Type()))
		}
		return strings.Join(spelt, ", ")
	}
	parameters := spellAll(signature.Params())
	if signature.Variadic() {
		parameters += "..."
	}
	return fmt.Sprintf("func%s(%s) (%s)", a.spellTypeParameters(owner, signature.TypeParams()), parameters, spellAll(signature.Results()))
}

// spellInterface names all the methods in one fact, since one more would break each program that implements the interface.
func (a *goAPI) spellInterface(owner string, goType *types.Interface) string {
	if !goType.IsMethodSet() {
		return goType.String()
	}
	var methods []string
	for method := range goType.Methods() {
		if !method.Exported() {
			return "sealed interface"
		}
		methods = append(methods, method.Name())
		a.facts.add(owner+"."+method.Name(), "on a value", a.spell(owner+"."+method.Name(), method.Type()))
	}
	return "interface{" + strings.Join(methods, "; ") + "}"
}

func (a *goAPI) spellTypeParameters(owner string, parameters *types.TypeParamList) string {
	var constraints []string
	for parameter := range parameters.TypeParams() {
		constraints = append(constraints, a.spell(owner, parameter.Constraint()))
	}
	return bracketed(constraints)
}

func bracketed(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func (a *goAPI) addFields(owner string, structType *types.Struct) {
	for i := range structType.NumFields() {
		field := structType.Field(i)
		member := owner + "." + field.Name()
		if field.Exported() {
			a.facts.add(member, "field", a.spell(member, field.Type()))
		}
		if tag := reflect.StructTag(structType.Tag(i)).Get("json"); tag != "" && field.Exported() {
			a.facts.add(member, "is in JSON", tag)
		}
		if promoted, isStruct := field.Type().Underlying().(*types.Struct); isStruct && field.Embedded() {
			a.addFields(owner, promoted)
		}
	}
}
