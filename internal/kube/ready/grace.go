package ready

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Grace says how long each class of trouble may last before it
// is a failure. Until then it is reported, and the object is provisioning.
type Grace struct {
	Image      *metav1.Duration `json:"image,omitempty" doc:"how long an image may fail to pull, as while CI builds it; unless set, 12m"`
	Config     *metav1.Duration `json:"config,omitempty" doc:"how long a pod may lack a Secret, a ConfigMap or a volume; unless set, 3m"`
	Crash      *metav1.Duration `json:"crash,omitempty" doc:"how long a container may crash or fail to start; unless set, 3m"`
	Scheduling *metav1.Duration `json:"scheduling,omitempty" doc:"how long a pod may find no node, or no network on it; unless set, 5m"`
	Refusal    *metav1.Duration `json:"refusal,omitempty" doc:"how long admission or a quota may refuse a workload's pods; unless set, 1m"`
	Controller *metav1.Duration `json:"controller,omitempty" doc:"how long kro or a gateway controller may fail or be silent; unless set, 5m"`
	Address    *metav1.Duration `json:"address,omitempty" doc:"how long to await the address; unless set, 5m if url names a source, else 20s"`
}

func period(set *metav1.Duration, otherwise time.Duration) time.Duration {
	if set == nil {
		return otherwise
	}
	return set.Duration
}

// The kubelet pulls again after about 10, 30, 70, 150, 310 and 610 seconds, and mounts again after about 64 and 128.
// The defaults end a while after a retry, and not just before one.
func (g Grace) image() time.Duration      { return period(g.Image, 12*time.Minute) }
func (g Grace) config() time.Duration     { return period(g.Config, 3*time.Minute) }
func (g Grace) crash() time.Duration      { return period(g.Crash, 3*time.Minute) }
func (g Grace) scheduling() time.Duration { return period(g.Scheduling, 5*time.Minute) }
func (g Grace) refusal() time.Duration    { return period(g.Refusal, time.Minute) }
func (g Grace) controller() time.Duration { return period(g.Controller, 5*time.Minute) }

// tolerate is tolerateSince for trouble that is as old as the apply.
func (j Judge) tolerate(grace time.Duration, reason ...string) Verdict {
	return j.tolerateSince(time.Time{}, grace, reason...)
}

// tolerateSince reports trouble at once, and fails it when its grace has run out. A new apply gives old trouble a new grace.
func (j Judge) tolerateSince(began time.Time, grace time.Duration, reason ...string) Verdict {
	verdict := Waiting(explain(reason...))
	if !j.AppliedAt.IsZero() && j.Now.Sub(latest(began, j.AppliedAt)) >= grace {
		verdict.State = Failed
	}
	return verdict
}
