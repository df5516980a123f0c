package preview

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"postern.dev/postern/internal/identity/caller"
)

const (
	// A status costs a few reads of the cluster. So a survey reads those that are new, changed or older than
	// maxSurveyedAge, and of the others only rereadPerSurvey.
	maxSurveyedAge  = time.Minute
	rereadPerSurvey = 25
	maxSurveyTime   = 5 * time.Second
)

// A Survey is every environment that a caller reaches.
type Survey struct {
	Items      []Surveyed
	Unreadable []string
}

// A Surveyed environment has no objects. It has no status either if there was no time to read it; a later survey will.
type Surveyed struct {
	Environment
	// Callers are the names in its history.
	Callers []string
}

// A sighting is what a survey saw of one version of a record.
type sighting struct {
	version     string
	at          time.Time
	observation Observation
}

// sightings are kept between surveys, by id.
type sightings struct {
	mutex sync.Mutex
	byID  map[string]sighting
}

// Survey lists all environments at once, for a page that asks again every few seconds. A status may be a minute old.
func (m *Manager) Survey(ctx context.Context) (Survey, error) {
	listed, err := m.store.list(ctx, Query{})
	if err != nil {
		return Survey{}, err
	}
	m.sightings.keepCurrent(listed.Records, m.store.now())
	records := slices.DeleteFunc(listed.Records, func(rec envRecord) bool { return !caller.Reaches(ctx, rec.Value.Repo) })
	m.sight(ctx, m.sightings.due(records))

	var survey Survey
	for _, rec := range records {
		item := Surveyed{Environment: describe(rec, m.sightings.of(rec.Key).observation)}
		for _, entry := range rec.Value.History {
			item.Callers = append(item.Callers, entry.By)
		}
		survey.Items = append(survey.Items, item)
	}
	if caller.IsAdmin(ctx) {
		for _, unreadable := range listed.Unreadable {
			survey.Unreadable = append(survey.Unreadable, unreadable.Error())
		}
	}
	return survey, ctx.Err()
}

// sight reads as many statuses as there is time for.
func (m *Manager) sight(ctx context.Context, records []envRecord) {
	ctx, cancel := context.WithTimeout(ctx, maxSurveyTime)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(parallelEnvironments)
	for _, rec := range records {
		group.Go(func() error {
			if ctx.Err() != nil {
				return nil
			}
			// A read that runs out of time is noted too, or a cluster that hangs would come first in every survey.
			seen, err := m.reporter.status(ctx, rec)
			if err != nil {
				seen.Observation = m.reporter.assessor.unreadable(rec.Value, err)
			}
			observation := Observation{Status: seen.Status, Reason: seen.Reason, URL: seen.URL}
			if err == nil || !errors.Is(ctx.Err(), context.Canceled) {
				m.sightings.put(rec.Key, sighting{version: rec.Version, at: m.store.now(), observation: observation})
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
}

// keepCurrent drops what is too old, and what was seen of a record that has changed or gone. Torn down is final.
func (s *sightings) keepCurrent(records []envRecord, now time.Time) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	current := map[string]sighting{}
	for _, rec := range records {
		seen := s.byID[rec.Key]
		if seen.version == rec.Version && (seen.observation.Status == TornDown || now.Sub(seen.at) <= maxSurveyedAge) {
			current[rec.Key] = seen
		}
	}
	s.byID = current
}

// due puts first the records that have no sighting, then those that are changing, and then the longest unseen.
func (s *sightings) due(records []envRecord) []envRecord {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var unseen, changing, settled []envRecord
	for _, rec := range records {
		switch status := s.byID[rec.Key].observation.Status; {
		case status == "":
			unseen = append(unseen, rec)
		case status.Changing():
			changing = append(changing, rec)
		case status != TornDown:
			settled = append(settled, rec)
		}
	}

	byAge := func(a, b envRecord) int {
		return cmp.Or(s.byID[a.Key].at.Compare(s.byID[b.Key].at), cmp.Compare(a.Key, b.Key))
	}
	slices.SortFunc(changing, byAge)
	slices.SortFunc(settled, byAge)
	seen := slices.Concat(changing, settled)
	return append(unseen, seen[:min(len(seen), rereadPerSurvey)]...)
}

func (s *sightings) of(id string) sighting {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.byID[id]
}

func (s *sightings) put(id string, seen sighting) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.byID[id] = seen
}
