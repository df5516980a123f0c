package preview

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"postern.dev/postern/internal/identity/caller"
)

const (
	// A status costs a few reads of the cluster. So a survey reads those that are shown and are new, changed or older than
	// maxShownAge, and of all the others only readPerSurvey.
	maxShownAge    = time.Minute
	maxSurveyedAge = 10 * time.Minute
	readPerSurvey  = 25
	maxSurveyTime  = 5 * time.Second
)

// A Survey is every environment that a caller reaches.
type Survey struct {
	Items      []Surveyed
	Unreadable []string
}

// A Surveyed environment has no objects. It has no status either if that has not been read; a later survey will read it.
type Surveyed struct {
	Environment
	// Callers are the names in its history.
	Callers []string
	// Deleted is true once its teardown has been asked for, which is known without its status.
	Deleted bool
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

// Survey lists all environments at once, for a page that asks again every few seconds. pick gives the ids of those that the
// page will show, whose statuses may be a minute old. The others' may be ten minutes old, or missing.
func (m *Manager) Survey(ctx context.Context, pick func(Survey) (shown []string)) (Survey, error) {
	listed, err := m.store.list(ctx, Query{})
	if err != nil {
		return Survey{}, err
	}
	m.sightings.keepCurrent(listed.Records, m.store.now())
	records := slices.DeleteFunc(listed.Records, func(rec envRecord) bool { return !caller.Reaches(ctx, rec.Value.Repo) })

	shown := pick(m.surveyOf(records))
	m.sight(ctx, m.sightings.due(records, shown, m.store.now()))

	survey := m.surveyOf(records)
	if caller.IsAdmin(ctx) {
		for _, unreadable := range listed.Unreadable {
			survey.Unreadable = append(survey.Unreadable, unreadable.Error())
		}
	}
	return survey, ctx.Err()
}

func (m *Manager) surveyOf(records []envRecord) (survey Survey) {
	for _, rec := range records {
		item := Surveyed{Environment: describe(rec, m.sightings.of(rec).observation), Deleted: rec.Value.deleted()}
		for _, entry := range rec.Value.History {
			item.Callers = append(item.Callers, entry.By)
		}
		survey.Items = append(survey.Items, item)
	}
	return survey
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

// due gives every shown record that has no recent sighting, and a few more: first the shown ones that are changing, then the
// others that have no sighting or are changing, and then the longest unseen.
func (s *sightings) due(records []envRecord, shown []string, now time.Time) []envRecord {
	isShown := sets.New(shown...)
	seenAt := map[string]time.Time{}
	var needed, watched, unsettled, settled []envRecord
	for _, rec := range records {
		seen := s.of(rec)
		seenAt[rec.Key] = seen.at
		switch status := seen.observation.Status; {
		case status == TornDown:
		case isShown.Has(rec.Key) && now.Sub(seen.at) > maxShownAge:
			needed = append(needed, rec)
		case isShown.Has(rec.Key) && status.Changing():
			watched = append(watched, rec)
		case status == "" || status.Changing():
			unsettled = append(unsettled, rec)
		default:
			settled = append(settled, rec)
		}
	}

	byAge := func(a, b envRecord) int {
		return cmp.Or(seenAt[a.Key].Compare(seenAt[b.Key]), cmp.Compare(a.Key, b.Key))
	}
	var others []envRecord
	for _, group := range [][]envRecord{watched, unsettled, settled} {
		slices.SortFunc(group, byAge)
		others = append(others, group...)
	}
	return append(needed, others[:min(len(others), readPerSurvey)]...)
}

// of gives nothing for another version of the record, which a slower survey may have put at any time.
func (s *sightings) of(rec envRecord) sighting {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if seen := s.byID[rec.Key]; seen.version == rec.Version {
		return seen
	}
	return sighting{}
}

func (s *sightings) put(id string, seen sighting) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.byID[id] = seen
}
