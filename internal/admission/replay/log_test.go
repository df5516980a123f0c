package replay

import (
	"strings"
	"testing"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

func TestALineThatIsTooLongIsRefusedByNumber(t *testing.T) {
	var got error
	for _, err := range entries("log", strings.NewReader("\n"+strings.Repeat("x", maxLine+1))) {
		got = err
	}
	if fault.KindOf(got) != fault.TooLarge || !strings.HasPrefix(got.Error(), "log:2: ") {
		t.Errorf("got %v", got)
	}
}

func FuzzEntries(f *testing.F) {
	f.Add(`{"format":1,"phase":"validate","allowed":true,"input":{"request":{}}}`)
	f.Add("12:00 {\"format\":1,\"phase\":\"mutate\",\"patch\":[{\"op\":\"add\"}]}\r\n{\"format\":1,\"ti")
	f.Add("\ufeff{\"format\":7}\nlevel=INFO {")
	f.Fuzz(func(t *testing.T, log string) {
		last := 0
		for found, err := range entries("log", strings.NewReader(log)) {
			if err != nil {
				return
			}
			whole := found.Format == admission.DecisionFormat && (found.Phase == policies.Mutate || found.Phase == policies.Validate)
			if found.line <= last || !whole && !found.damaged {
				t.Fatalf("after line %d came %+v", last, found)
			}
			last = found.line
		}
	})
}
