package cli

import "postern.dev/postern/policies"

// noteAll is for a command that goes on with the policies that are enforced.
func (c *cli) noteAll(notices policies.Notices) {
	for _, notice := range notices {
		c.note("%s", notice)
	}
}

// noteWarnings is for a command whose error names what is not enforced.
func (c *cli) noteWarnings(notices policies.Notices) { c.noteAll(notices.Warnings()) }
