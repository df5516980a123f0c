package preview

import (
	"fmt"
	"testing"
	"time"
)

func TestASurveyReadsWhatIsShownAndNewChangedOrOldAndFewOthers(t *testing.T) {
	t.Parallel()
	now := time.Unix(1_800_000_000, 0)
	s := sightings{byID: map[string]sighting{}}
	var records []envRecord
	add := func(id, version string, status Status, age time.Duration) {
		records = append(records, envRecord{Key: id, Version: "2"})
		s.put(id, sighting{version: version, at: now.Add(-age), observation: Observation{Status: status}})
	}
	for index := range 50 {
		add(fmt.Sprint("ready-", index), "2", Ready, time.Duration(index)*time.Second)
	}
	add("starting", "2", Provisioning, 0)
	add("pushed", "1", Ready, 0)
	add("old", "2", Ready, maxShownAge+time.Second)
	add("elsewhere", "1", Ready, 0)
	add("starting-elsewhere", "2", Provisioning, time.Second)
	add("gone", "2", TornDown, time.Hour)
	records = append(records, envRecord{Key: "new", Version: "1"})

	s.keepCurrent(records, now)
	var due []string
	for _, rec := range s.due(records, []string{"ready-0", "starting", "pushed", "old", "gone", "new"}, now) {
		due = append(due, rec.Key)
	}
	if got := fmt.Sprint(due[:8], len(due)); got != "[pushed old new starting elsewhere starting-elsewhere ready-49 ready-48] 28" {
		t.Errorf("the first that are due, and their number, are %s", got)
	}
}

func TestWhatASlowSurveySawBeforeAPushIsNotShownAfterIt(t *testing.T) {
	t.Parallel()
	now, pushed := time.Unix(1_800_000_000, 0), envRecord{Key: "shop", Version: "2"}
	var s sightings
	s.keepCurrent([]envRecord{pushed}, now)
	s.put(pushed.Key, sighting{version: "1", at: now, observation: Observation{Status: TornDown}})

	status, due := s.of(pushed).observation.Status, s.due([]envRecord{pushed}, []string{pushed.Key}, now)
	if status != "" || len(due) != 1 {
		t.Errorf("its status is %q, and %d are due", status, len(due))
	}
}
