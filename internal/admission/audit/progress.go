package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
)

// ConfigMapName names where an audit's progress is stored, in the module's system namespace. It is not one of the records,
// which are Secrets, so that the auditor needs no right to the Secrets there.
const ConfigMapName = "audit"

const (
	progressFormat = 1
	progressKey    = "progress.json"
)

// progress is all that lasts from one tick to the next. Its size follows the policies, and not the cluster.
type progress struct {
	// BusyUntil is when the turn of the process at work runs out.
	BusyUntil time.Time `json:"busyUntil,omitzero"`
	// Deaths counts the turns in a row that no process lived to end.
	Deaths int      `json:"deaths,omitempty"`
	Round  *round   `json:"round,omitempty"`
	Last   *Summary `json:"last,omitempty"`
}

// A round is an audit that is under way.
type round struct {
	Summary
	// Resources are listed in turn. Next is the index of the one at hand, and Continue the token of its next page.
	Resources []kubeclient.Resource `json:"resources"`
	Next      int                   `json:"next"`
	Continue  string                `json:"continue,omitempty"`
	PageSize  int                   `json:"pageSize"`
	// Failures counts the ticks that have failed at the step at hand.
	Failures int `json:"failures,omitempty"`

	// Constraints are those whose status is yet to be written. Their violations take about ListedBytes.
	Constraints []constraintStatus `json:"constraints,omitempty"`
	ListedBytes int                `json:"listedBytes,omitempty"`
	// KeepReports is set if some API group did not answer, so that its kinds are missing from Resources.
	KeepReports bool `json:"keepReports,omitempty"`
}

func (r *round) shrinkPages() { r.PageSize = max(r.PageSize/4, 1) }

type storedProgress struct {
	progress
	// version is empty until it is first stored.
	version string
}

type progressStore struct {
	kube   *kubeclient.Client
	module naming.Module
}

func (s progressStore) collection() kubeclient.Collection[*corev1.ConfigMap] {
	return kubeclient.For[*corev1.ConfigMap](s.kube, kubeclient.ConfigMaps).In(s.module.SystemNamespace())
}

func (s progressStore) get(ctx context.Context) (storedProgress, error) {
	configMap, err := s.collection().Get(ctx, ConfigMapName)
	switch {
	case apierrors.IsNotFound(err):
		return storedProgress{}, nil
	case err != nil:
		return storedProgress{}, fmt.Errorf("read the audit's progress: %w", err)
	}

	title := "ConfigMap " + configMap.Namespace + "/" + configMap.Name
	if !s.module.Owns(configMap) {
		return storedProgress{}, fault.Conflict.Errorf("%s was not made by Postern", title)
	}
	if err := state.CheckFormat(configMap, progressFormat); err != nil {
		return storedProgress{}, fault.Conflict.Errorf("%s %w", title, err)
	}
	stored := storedProgress{version: configMap.ResourceVersion}
	if err := json.Unmarshal([]byte(configMap.Data[progressKey]), &stored.progress); err != nil {
		return storedProgress{}, fault.Conflict.Errorf("%s is damaged; delete it, and the audit starts anew: %w", title, err)
	}
	return stored, nil
}

// put is a compare-and-swap.
func (s progressStore) put(ctx context.Context, stored *storedProgress) error {
	data, err := json.Marshal(stored.progress)
	if err != nil {
		return err
	}
	configMap := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: ConfigMapName, Namespace: s.module.SystemNamespace(), ResourceVersion: stored.version,
			Labels: s.module.Labels(), Annotations: map[string]string{state.FormatAnnotation: strconv.Itoa(progressFormat)},
		},
		Data: map[string]string{progressKey: string(data)},
	}
	if stored.version == "" {
		configMap, err = state.CreateIn(ctx, s.kube, s.module, s.collection(), configMap)
	} else {
		configMap, err = s.collection().Update(ctx, configMap)
	}
	if err != nil {
		return fmt.Errorf("store the audit's progress: %w", err)
	}
	stored.version = configMap.ResourceVersion
	return nil
}
