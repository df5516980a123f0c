// Package cel is the engine of every dialect that is written in CEL. It has Kubernetes' own environment, libraries and
// cost limits, and the parts that the dialects share.
//
// Start at [Admission], the [Environment] that a dialect extends. Its [Compiler] compiles the parts of one policy, and an
// [Evaluation] runs them on one request. A [Match] says which requests a policy covers.
package cel

import (
	"slices"
	"sync"

	celgo "github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/util/version"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
	"k8s.io/apiserver/pkg/cel/mutation"
)

// An Environment is the variables and libraries that expressions may use.
// It is built when the first expression is compiled in it, so a set with no CEL never pays for it.
type Environment struct {
	env func() *celgo.Env
}

// The environments that dialects start from.
var (
	// Base has Kubernetes' libraries and its limit on the cost of one expression, and no variables.
	Base = &Environment{env: sync.OnceValue(func() *celgo.Env {
		return environment.MustBaseEnvSet(version.MajorMinor(1, 37)).StoredExpressionsEnv()
	})}
	// Admission adds object, oldObject, request, namespaceObject and authorizer, which an [Evaluation] takes from the request.
	Admission = &Environment{env: sync.OnceValue(admissionEnv)}
	// WithParams adds params, which the dialect binds.
	WithParams = Admission.Extend(func() []celgo.EnvOption {
		return []celgo.EnvOption{celgo.Variable(admissioncel.ParamsVarName, celgo.DynType)}
	})
)

// Extend adds a dialect's own variables and libraries. It calls options at most once, when they are first needed.
func (e *Environment) Extend(options func() []celgo.EnvOption) *Environment {
	return &Environment{env: sync.OnceValue(func() *celgo.Env { return declared(e.env().Extend(options()...)) })}
}

// PatchTypes declares Object, JSONPatch and jsonpatch.escapeKey. Mutations always have them.
// A dialect whose variables may use them too passes this function to [Environment.Extend].
func PatchTypes() []celgo.EnvOption {
	return []celgo.EnvOption{common.ResolverEnvOption(&mutation.DynamicTypeResolver{}), library.JSONPatch()}
}

func admissionEnv() *celgo.Env {
	request, namespace := admissioncel.BuildRequestType(), admissioncel.BuildNamespaceType()
	provider := apiservercel.NewDeclTypeProvider(request, namespace)
	provider.SetRecognizeKeywordAsFieldName(true)
	options := append(declared(provider.EnvOptions(Base.env().CELTypeProvider())),
		celgo.Variable(admissioncel.ObjectVarName, celgo.DynType),
		celgo.Variable(admissioncel.OldObjectVarName, celgo.DynType),
		celgo.Variable(admissioncel.RequestVarName, request.CelType()),
		celgo.Variable(admissioncel.NamespaceVarName, namespace.CelType()),
		celgo.Variable(admissioncel.AuthorizerVarName, library.AuthorizerType),
		celgo.Variable(admissioncel.RequestResourceAuthorizerVarName, library.ResourceCheckType),
	)
	options = slices.Concat(options, lenientReceiver("or"), lenientReceiver("orValue"))
	return declared(Base.env().Extend(options...))
}

// declared panics on an error in declarations, which are fixed in the source code.
func declared[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
