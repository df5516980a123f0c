// Package memory says how much memory this process has, and how it is shared out. Start at [Limit], then [Budget].
//
// The limit belongs to the process, as Go's own soft limit does, so it is not passed around.
package memory

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// What the generated install gives each of its Deployments. A process with no limit keeps to these too.
const (
	AdmissionDefault   = 512 << 20
	ProvisionerDefault = 1 << 30
)

var configured atomic.Int64

// Set takes the place of the container's limit. Zero goes back to that.
func Set(bytes int64) { configured.Store(bytes) }

// Limit is the configured limit in bytes, or else the container's, or else 0.
func Limit() int64 { return cmp.Or(configured.Load(), containerLimit()) }

// The shares below leave the rest for policies, the inventory and garbage. One call may overdraw a share, but only alone.

// ForReviews is what the admission reviews in flight may use together.
func ForReviews() int64 { return cmp.Or(Limit(), AdmissionDefault) / 8 * 3 }

// ForCalls is what the other calls of one kind of caller may use together for their bodies and what they decode of them.
func ForCalls() int64 { return cmp.Or(Limit(), ProvisionerDefault) / 16 }

// ForPlans is what manifests may take while they are planned and applied, all environments together.
func ForPlans() int64 { return cmp.Or(Limit(), ProvisionerDefault) / 4 }

// ForRenders is what Helm and Kustomize may use, all their processes together.
func ForRenders() int64 { return cmp.Or(Limit(), ProvisionerDefault) / 8 * 3 }

// HasRoom reports whether the heap is small enough to keep something that could be made again.
// A third of the limit leaves room for the reviews in flight, and for the garbage between two collections.
func HasRoom() bool { return HeapSize() < uint64(cmp.Or(Limit(), AdmissionDefault)/3) }

// HeapSize is the bytes of the objects on the heap, garbage included.
func HeapSize() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// SetSoftLimit has Go collect garbage before the process reaches its limit, less what is kept for its children.
// It does nothing if there is no limit, or if GOMEMLIMIT is set.
func SetSoftLimit(forChildren int64) {
	if Limit() > 0 && os.Getenv("GOMEMLIMIT") == "" {
		// The program's own pages, and the kernel's, count against a container too.
		debug.SetMemoryLimit((Limit() - forChildren) / 4 * 3)
	}
}

var containerLimit = sync.OnceValue(func() int64 {
	if size, err := strconv.ParseInt(os.Getenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE"), 10, 64); err == nil {
		return size << 20
	}
	return cgroupLimit(os.DirFS("/"))
})

// cgroupLimit is the lowest limit of the process's cgroup and of those above it, or 0.
func cgroupLimit(root fs.FS) int64 {
	const unlimited = 1 << 60 // Version 1 says "no limit" with a number above this.
	lowest := int64(unlimited)

	memberships, _ := fs.ReadFile(root, "proc/self/cgroup") // Only Linux has it.
	for line := range strings.Lines(string(memberships)) {
		_, membership, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(membership, ":")
		file, limitsMemory := limitFiles[controller]
		if !limitsMemory {
			continue
		}
		for group = path.Join("/", group); ; group = path.Dir(group) {
			text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", controller, group, file)) // A container sees only some levels.
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				lowest = min(lowest, limit)
			}
			if group == "/" {
				break
			}
		}
	}
	if lowest == unlimited {
		return 0
	}
	return lowest
}

// limitFiles are by controller. Version 2 of cgroups has one hierarchy, which names none.
var limitFiles = map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}
