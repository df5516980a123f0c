package logs

import (
	"fmt"
	"hash/crc32"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/kube/ready"
)

// newEvents gives those of the newest Events that have not been seen, oldest first.
func newEvents(events []*corev1.Event, seen []uint32, show func(string) string) []Event {
	slices.SortStableFunc(events, func(a, b *corev1.Event) int { return ready.LastSeen(a).Compare(ready.LastSeen(b)) })
	shown := []Event{}
	for _, event := range events[max(0, len(events)-maxEvents):] {
		next := Event{
			Time: ready.LastSeen(event), Type: show(event.Type), Object: show(subjectOf(event)),
			Reason: show(event.Reason), Message: show(event.Message),
		}
		if !slices.Contains(seen, next.digest()) {
			shown = append(shown, next)
		}
	}
	return shown
}

func (e Event) digest() uint32 {
	return crc32.ChecksumIEEE(fmt.Append(nil, e.Time.Unix(), e.Object, e.Reason, e.Message))
}

func subjectOf(event *corev1.Event) string {
	return event.InvolvedObject.Kind + "/" + event.InvolvedObject.Name
}
