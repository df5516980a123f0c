package memory

import (
	"testing"
	"testing/fstest"
)

func TestTheLimitIsTheLowestOfTheCgroups(t *testing.T) {
	for name, test := range map[string]struct {
		cgroup string
		files  map[string]string
		want   int64
	}{
		"a container":     {"0::/\n", map[string]string{"memory.max": "536870912\n"}, 512 << 20},
		"a limited slice": {"0::/a/b\n", map[string]string{"a/b/memory.max": "max\n", "a/memory.max": "1024\n"}, 1024},
		"version 1":       {"5:cpu:/a\n4:memory:/kubepods/a\n", map[string]string{"memory/memory.limit_in_bytes": "2048\n"}, 2048},
		"no limit in 1":   {"4:memory:/\n", map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712\n"}, 0},
		"no limit in 2":   {"0::/\n", map[string]string{"memory.max": "max\n"}, 0},
		"no cgroups":      {},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(test.cgroup)}}
		for file, text := range test.files {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := cgroupLimit(root); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
