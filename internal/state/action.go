package state

// An Action is one thing that a tick did, or tried to do. It is declared here
// because every domain that has work for a tick imports this package.
type Action struct {
	Subject string `json:"subject" doc:"What was acted on, such as an environment's id"`
	Action  string `json:"action" doc:"What was done, such as resumed or expired"`
	Error   string `json:"error,omitempty" doc:"Why it failed"`
	// Cause is the error whose text is in Error, for callers in this process.
	Cause error `json:"-"`
}

// NewAction describes an action, which failed unless err is nil.
func NewAction(subject, action string, err error) Action {
	if err != nil {
		return Action{Subject: subject, Action: action, Error: err.Error(), Cause: err}
	}
	return Action{Subject: subject, Action: action}
}
