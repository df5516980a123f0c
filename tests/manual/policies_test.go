package manual

import (
	"slices"
	"strings"
	"testing"
)

const policyTutorial = "docs/policies/tutorial.md"

func TestThePolicyTutorialGoesAsItSays(t *testing.T) {
	t.Parallel()
	NewReader(t).Follow(t, Read(t, policyTutorial)...)
}

// The guides go on in the tutorial's folder. Their sh blocks are left out, since those need the reader's own files or cluster.
func TestTheExamplesInThePolicyGuidesPrintWhatTheyShow(t *testing.T) {
	t.Parallel()
	folder := slices.DeleteFunc(Read(t, policyTutorial), func(step Step) bool { return step.File == "" })
	for guide := range strings.FieldsSeq("writing exceptions testing checking explaining") {
		t.Run(guide, func(t *testing.T) {
			t.Parallel()
			examples := slices.DeleteFunc(Read(t, "docs/policies/"+guide+".md"), func(step Step) bool { return step.Output == anyOutput })
			NewReader(t).Follow(t, slices.Concat(folder, examples)...)
		})
	}
}
