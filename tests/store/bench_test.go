package store_test

import (
	"fmt"
	"strconv"
	"testing"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/internal/state/item"
)

// BenchmarkStore shows that only List grows with the number of items.
func BenchmarkStore(b *testing.B) {
	for _, size := range []int{100, 1_000, 10_000} {
		b.Run(fmt.Sprintf("items=%d", size), func(b *testing.B) {
			ctx, in := b.Context(), newInstall(b, sandboxtest.RealRedis(b).URL)
			store := item.NewStore(item.Options{Client: in.cluster.Client, Module: in.name, Cache: in.cache(b)})
			var archive item.Archive
			for i := range size {
				archive.Items = append(archive.Items, item.ArchiveEntry{Owner: "foo", Key: strconv.Itoa(i), Binary: make([]byte, 100)})
			}
			must.Succeed(b, errorOf(store.Import(ctx, archive, false)))

			items := store.Of("foo")
			for _, operation := range []struct {
				name string
				run  func(key string) error
			}{
				{"Get", func(string) error { return errorOf(items.Get(ctx, "0")) }},
				{"GetFresh", func(key string) error { return errorOf(items.GetFresh(ctx, key)) }},
				{"Set", func(key string) error { return errorOf(items.Set(ctx, key, make([]byte, 100), capability.Forever)) }},
				{"List", func(string) error { return errorOf(items.List(ctx, "")) }},
				{"Sweep", func(string) error { return errorOf(store.Sweep(ctx)) }},
			} {
				b.Run(operation.name, func(b *testing.B) {
					b.ReportAllocs()
					for i := 0; b.Loop(); i++ {
						must.Succeed(b, operation.run(strconv.Itoa(i%size)))
					}
				})
			}
		})
	}
}
