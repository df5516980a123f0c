package stack

import (
	"context"
	"testing"

	"postern.dev/postern/internal/kube/apply"
)

func TestADefinitionWithNoRecordedBlueprintBelongsToTheOneWhoseFilesHoldIt(t *testing.T) {
	for _, test := range []struct {
		inShop, owner string
		allowed       bool
	}{
		{inShop: "current", owner: "shop"},
		{inShop: "wanted", owner: "blog", allowed: true},
	} {
		request := Request{Blueprint: "blog", Specs: func(context.Context, apply.Ref) map[string]any {
			return map[string]any{"shop": test.inShop, "blog": "wanted"}
		}}
		owner, allowed := request.mayRedefine(t.Context(), storedObject{}, "current", "wanted")
		if *owner != test.owner || allowed != test.allowed {
			t.Errorf("with the %s spec in shop's files, it is %s's, and allowed is %t", test.inShop, *owner, allowed)
		}
	}
}
