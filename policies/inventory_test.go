package policies

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestASnapshotStaysAsItIsAndSharesWhatDidNotChange(t *testing.T) {
	t.Parallel()
	service := schema.GroupVersionKind{Version: "v1", Kind: "Service"}
	item := func(namespace, name, text string) *Item {
		return &Item{Kind: service, Namespace: namespace, Name: name, JSON: []byte(text)}
	}
	first := new(Inventory).With(item("shop", "b", "1"), item("shop", "a", "2"), item("bank", "a", "3"))
	changed := first.With(item("shop", "b", "4")).Without(item("shop", "a", "")).Without(item("none", "a", ""))
	joined := changed.Join(new(Inventory).With(item("bank", "a", "5"), item("bank", "c", "6")))
	emptied := changed.Without(item("shop", "b", "")).Without(item("bank", "a", ""))

	for inventory, want := range map[*Inventory]string{
		first: "bank/a=3 shop/a=2 shop/b=1 ", changed: "bank/a=3 shop/b=4 ", joined: "bank/a=5 bank/c=6 shop/b=4 ", emptied: "",
	} {
		var got strings.Builder
		for _, group := range inventory.Groups(service) {
			for item := range group.Items() {
				fmt.Fprintf(&got, "%s/%s=%s ", item.Namespace, item.Name, item.JSON)
			}
		}
		if got.String() != want {
			t.Errorf("got %q, want %q", &got, want)
		}
	}
	if changed.Group(service, "bank") != first.Group(service, "bank") || len(emptied.Kinds()) > 0 {
		t.Error("a group that did not change was made anew, or an empty kind was kept")
	}
}
