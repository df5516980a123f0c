package inventory

import (
	"fmt"
	"slices"
	"sync"

	"postern.dev/postern/policies"
)

// joins remember the latest snapshot for each list of needs, so that requests share its conversions until a part changes.
type joins struct {
	mutex  sync.Mutex
	latest map[string]join
}

type join struct {
	parts []*policies.Inventory
	whole *policies.Inventory
}

// of joins snapshots. Where two have one object, the later counts.
func (j *joins) of(needs []policies.Need, parts ...*policies.Inventory) *policies.Inventory {
	key := fmt.Sprint(needs)
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if slices.Equal(j.latest[key].parts, parts) {
		return j.latest[key].whole
	}

	whole := parts[0]
	for _, part := range parts[1:] {
		whole = whole.Join(part)
	}
	if j.latest == nil {
		j.latest = map[string]join{}
	}
	j.latest[key] = join{parts, whole}
	return whole
}

func (j *joins) forget() {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.latest = nil
}
