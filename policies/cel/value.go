package cel

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/valyala/fastjson"

	"postern.dev/postern/policies"
)

type (
	memberKey    string
	requestKey   struct{}
	namespaceKey struct{}
)

// Value copies unstructured JSON into the form that expressions read, in which a number is an int64 or a float64.
// A nil map becomes null.
func Value(value any) any {
	switch typed := value.(type) {
	case nil:
		return types.NullValue
	case map[string]any:
		if typed == nil {
			return types.NullValue
		}
	}
	return withNativeNumbers(value)
}

func withNativeNumbers(value any) any {
	switch typed := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(typed))
		for key, member := range typed {
			copied[key] = withNativeNumbers(member)
		}
		return copied
	case []any:
		copied := make([]any, len(typed))
		for i, item := range typed {
			copied[i] = withNativeNumbers(item)
		}
		return copied
	case json.Number:
		return nativeNumber(typed)
	}
	return value
}

func nativeNumber(number json.Number) any {
	if whole, err := number.Int64(); err == nil {
		return whole
	}
	fraction, _ := number.Float64() // one that is out of range becomes an infinity
	return fraction
}

// memberValue is object or oldObject.
func memberValue(request *policies.Request, name string) any {
	var key any = memberKey("object") // constants, so that no key is allocated
	if name != "object" {
		key = memberKey("oldObject")
	}
	value, _ := policies.Convert(request.Conversions, key, func() (any, error) {
		if parsed := request.Undecoded(name); parsed.GetObject() != nil {
			return policies.DecodeJSONWith(parsed, nativeNumber), nil
		}
		return Value(request.Member(name)), nil
	})
	return value
}

// requestValue is the review's request without its objects.
func requestValue(request *policies.Request) (map[string]any, error) {
	return policies.Convert(request.Conversions, requestKey{}, func() (map[string]any, error) {
		review, err := request.JSON()
		if err != nil {
			return nil, err
		}
		value := map[string]any{"dryRun": false, "userInfo": map[string]any{}}
		review.GetObject("request").Visit(func(key []byte, member *fastjson.Value) {
			if name := string(key); name != "object" && name != "oldObject" {
				value[name] = policies.DecodeJSONWith(member, nativeNumber)
			}
		})
		for asked, sent := range map[string]string{"requestKind": "kind", "requestResource": "resource"} {
			if value[asked] == nil {
				value[asked] = value[sent]
			}
		}
		return value, nil
	})
}

// namespaceValue is null for a cluster-scoped object, and so for a Namespace.
func namespaceValue(ctx context.Context, request *policies.Request) (any, error) {
	return policies.Convert(request.Conversions, namespaceKey{}, func() (any, error) {
		if request.Namespace == "" || request.IsNamespace() {
			return types.NullValue, nil
		}
		namespace, err := request.NamespaceObject(ctx)
		if err != nil {
			err = fmt.Errorf("read namespace %s: %w", request.Namespace, err)
		}
		return Value(namespace), err
	})
}
