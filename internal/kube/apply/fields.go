package apply

import (
	"encoding/json"
	"fmt"
	"strings"
)

// appliedPart cuts a live value down to a set of managed fields, in the
// apiserver's FieldsV1 notation: "f:name" is a field and "k:{...}" a list's item.
func appliedPart(value, fields map[string]any) map[string]any {
	part := map[string]any{}
	for key, child := range value {
		if childFields, owned := fields["f:"+key].(map[string]any); owned {
			part[key] = appliedValue(child, childFields)
		}
	}
	return part
}

func appliedValue(value any, fields map[string]any) any {
	if len(fields) == 0 {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		return appliedPart(value, fields)
	case []any:
		var items []any
		for _, item := range value {
			entry, keyed := item.(map[string]any)
			if !keyed {
				items = append(items, item)
			} else if itemFields := fieldsOfItem(entry, fields); itemFields != nil {
				items = append(items, appliedPart(entry, itemFields))
			}
		}
		return items
	}
	return value
}

func fieldsOfItem(item, listFields map[string]any) map[string]any {
	for notation, fields := range listFields {
		var keys map[string]any
		text, isItem := strings.CutPrefix(notation, "k:")
		matches := isItem && json.Unmarshal([]byte(text), &keys) == nil
		for key, want := range keys {
			matches = matches && fmt.Sprint(item[key]) == fmt.Sprint(want)
		}
		if matches {
			itemFields, _ := fields.(map[string]any)
			return itemFields
		}
	}
	return nil
}
