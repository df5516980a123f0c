package location

// A Type is what a mutator takes a value to be, in words for a message.
type Type string

// The types of the value at the end of a location.
const (
	Unknown Type = ""
	// Scalar is anything that no location can lead through.
	Scalar Type = "a single value"
	String Type = "a string"
	Set    Type = "a set"
)

// A Claim is what a mutator implies about the schema of the objects that it edits.
type Claim struct {
	Location Location
	End      Type
}

// Conflict finds the first value whose type two claims disagree on, and gives what each takes it for. The location is nil if they agree.
func (c Claim) Conflict(other Claim) (at Location, mine, theirs Type) {
	for i := range min(len(c.Location), len(other.Location)) {
		mine, theirs = c.typeAt(i), other.typeAt(i)
		bothEnd := i == len(c.Location)-1 && i == len(other.Location)-1
		switch {
		case c.Location[i].Name != other.Location[i].Name, mine == Unknown, theirs == Unknown:
			return nil, Unknown, Unknown
		case mine != theirs && (!bothEnd || mine != Scalar && theirs != Scalar):
			return c.Location[:i+1], mine, theirs
		}
	}
	return nil, Unknown, Unknown
}

func (c Claim) typeAt(step int) Type {
	if step == len(c.Location)-1 {
		return c.End
	}
	if next := c.Location[step+1]; next.Items {
		return Type("a list with the key " + next.Name)
	}
	return "a map"
}
