package manual

import "testing"

func TestThePolicyTutorialGoesAsItSays(t *testing.T) {
	t.Parallel()
	NewReader(t).Follow(t, Read(t, "docs/policies/tutorial.md")...)
}
