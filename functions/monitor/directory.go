package monitor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
)

const (
	// A replica looks at its own certificate every checkInterval, and writes only if that has changed or renewAfter has passed.
	checkInterval = 2 * time.Second
	renewAfter    = time.Minute
	expireAfter   = 3 * renewAfter

	writeTimeout = 5 * time.Second
)

// DirectoryName is that of the ConfigMap, in the module's system namespace.
func DirectoryName(module naming.Module) string { return string(module) + "-replicas" }

// A Directory is the ConfigMap in which each replica says where it listens, and with which certificate.
// So a caller needs neither the authority's Secret nor the webhook configurations, whose paths hold the webhook secret.
type Directory struct {
	Client *kubeclient.Client
	Module naming.Module
	Now    func() time.Time
}

// A replica is one value of the directory.
type replica struct {
	Address string `json:"address"`
	// Fingerprint is the SHA-256 of its certificate.
	Fingerprint string    `json:"fingerprint"`
	RenewedAt   time.Time `json:"renewedAt"`
}

func fingerprintOf(certificate []byte) string {
	sum := sha256.Sum256(certificate)
	return hex.EncodeToString(sum[:])
}

func (d Directory) configMaps() kubeclient.Collection[*corev1.ConfigMap] {
	return kubeclient.For[*corev1.ConfigMap](d.Client, kubeclient.ConfigMaps).In(d.Module.SystemNamespace())
}

// parse reports false for a value that is damaged, or that its replica has stopped renewing.
func (d Directory) parse(value string) (r replica, live bool) {
	err := json.Unmarshal([]byte(value), &r)
	return r, err == nil && d.Now().Sub(r.RenewedAt) < expireAfter
}

func (d Directory) list(ctx context.Context) (replicas []replica, err error) {
	stored, err := d.configMaps().Get(ctx, DirectoryName(d.Module))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, value := range stored.Data {
		if r, live := d.parse(value); live {
			replicas = append(replicas, r)
		}
	}
	slices.SortFunc(replicas, func(a, b replica) int { return cmp.Compare(a.Address, b.Address) })
	return replicas, nil
}

// Advertise keeps a replica in the directory until ctx ends. A failure is logged once and tried again, since no review depends on it.
func (d Directory) Advertise(ctx context.Context, address string, served func() (*tls.Certificate, error), log *slog.Logger) {
	var (
		written replica
		failing bool
	)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		certificate, err := served()
		if err != nil {
			return // there is none yet
		}
		next := replica{Address: address, Fingerprint: fingerprintOf(certificate.Certificate[0]), RenewedAt: d.Now()}
		if next.Fingerprint == written.Fingerprint && next.RenewedAt.Sub(written.RenewedAt) < renewAfter {
			return
		}

		err = d.put(ctx, next)
		switch {
		case err == nil:
			written = next
		case !failing && ctx.Err() == nil:
			log.WarnContext(ctx, "cannot advertise this replica, so the console will lack its decisions", "error", err)
		}
		failing = err != nil
	}, checkInterval)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	_ = d.patch(ctx, map[string]*string{state.Hash(address): nil}) // it expires otherwise
}

// put also removes the replicas that have expired.
func (d Directory) put(ctx context.Context, r replica) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	// Unlike a create, an apply can be granted for one name.
	empty := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: DirectoryName(d.Module), Labels: d.Module.Labels()}}
	stored, err := d.configMaps().Apply(ctx, empty, kubeclient.ApplyOptions{FieldManager: "postern-replicas"})
	if err != nil {
		return err
	}
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}

	changes := map[string]*string{}
	for key, other := range stored.Data {
		if _, live := d.parse(other); !live {
			changes[key] = nil
		}
	}
	changes[state.Hash(r.Address)] = new(string(value))
	return d.patch(ctx, changes)
}

// patch sets some keys, and removes those that are nil. So replicas never conflict.
func (d Directory) patch(ctx context.Context, changes map[string]*string) error {
	patch, err := json.Marshal(map[string]map[string]*string{"data": changes})
	if err != nil {
		return err
	}
	_, err = d.configMaps().Patch(ctx, DirectoryName(d.Module), types.MergePatchType, patch)
	return err
}
