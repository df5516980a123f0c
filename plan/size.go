package plan

import (
	"encoding/json"
	"strings"

	"postern.dev/postern/internal/fault"
)

// maxObjectBytes is the largest request that an apiserver reads.
const maxObjectBytes = 3 << 20

// checkSizes refuses an object that no cluster would store, before time goes into judging it.
func (p *planner) checkSizes() {
	for _, it := range p.env.items {
		var encoded strings.Builder
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		if encoder.Encode(it.Content) == nil && encoded.Len() > maxObjectBytes {
			it.fail(fault.TooLarge, "", "it is larger than the %d MiB that an apiserver accepts", maxObjectBytes>>20)
		}
	}
}
