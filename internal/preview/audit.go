package preview

import (
	"context"

	"postern.dev/postern/internal/identity/caller"
)

// audit writes a line for the entry that an update has added to the history. That covers what no caller of the API asked for:
// a forge's pushes and commands, an expiry, a visit. The gateway writes the line of a call that it admitted,
// but that names one environment, and not those that its links have woken.
func (s *store) audit(ctx context.Context, rec envRecord, before HistoryEntry) {
	entry := rec.Value.lastEntry()
	isNew := !entry.At.Equal(before.At) || entry.Action != before.Action
	if s.auditLog == nil || !isNew {
		return
	}
	line := entry.auditLine(rec.Key, caller.Done)
	if admitted := caller.Admitted(ctx); entry.By == admitted.Name {
		if caller.Concerns(ctx, rec.Key) {
			return
		}
		line.Caller = admitted
	}
	line.Write(ctx, s.auditLog)
}

// auditRefusal gives no reason, since only a live record knows which values in one to mask.
func (s *store) auditRefusal(ctx context.Context, id string, entry HistoryEntry) {
	if s.auditLog != nil {
		entry.auditLine(id, caller.Refused).Write(ctx, s.auditLog)
	}
}

func (e HistoryEntry) auditLine(id string, outcome caller.Outcome) caller.AuditLine {
	return caller.AuditLine{Caller: caller.Caller{Name: e.By}, Action: string(e.Action), Environment: id, Outcome: outcome}
}

func (e storedEnv) lastEntry() HistoryEntry {
	if len(e.History) == 0 {
		return HistoryEntry{}
	}
	return e.History[len(e.History)-1]
}
