//nolint:errcheck // deferred clean-up reads as it would in a program
package mp_test

import (
	"context"
	"fmt"
	"log"

	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

var countVisit = worker.Register("countVisit", func(ctx context.Context, visits *mp.Dict[string, int]) (int, error) {
	return visits.Update(ctx, "/home", func(n int, _ bool) int { return n + 1 })
})

func ExampleDict() {
	ctx := context.Background()
	visits, err := mp.NewDict[string, int](ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer visits.Free()
	if err := visits.Put(ctx, "/about", 1); err != nil {
		log.Fatal(err)
	}

	visitors, err := mp.StartGroup(ctx, 3, countVisit, visits)
	if err != nil {
		log.Fatal(err)
	}
	defer visitors.Free()
	if _, err := visitors.Wait(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(visits.Copy(ctx))
	// Output: map[/about:1 /home:3] <nil>
}

type translation struct {
	Glossary *mp.Shared[map[string]string]
	Word     string
}

var translate = worker.Register("translate", func(ctx context.Context, t translation) (string, error) {
	glossary, err := t.Glossary.Get(ctx) // decoded by this process's first Get only
	return glossary[t.Word], err
})

func ExampleShared() {
	ctx := context.Background()
	glossary, err := mp.NewShared(ctx, map[string]string{"cat": "chat", "dog": "chien"})
	if err != nil {
		log.Fatal(err)
	}
	defer glossary.Free()

	p, err := mp.Start(ctx, translate, translation{glossary, "dog"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Wait(ctx))
	// Output: chien <nil>
}

var fillRamp = worker.Register("fillRamp", func(_ context.Context, m *mp.SharedMemory) (struct{}, error) {
	samples, err := mp.Slice[float32](m)
	for i := range samples {
		samples[i] = float32(i) / 4
	}
	return struct{}{}, err
})

func ExampleSharedMemory() {
	ctx := context.Background()
	memory, err := mp.NewSharedMemory(ctx, 4*4)
	if err != nil {
		log.Fatal(err)
	}
	defer memory.Free()

	p, err := mp.Start(ctx, fillRamp, memory, mp.Near(memory))
	if err != nil {
		log.Fatal(err)
	}
	if _, err := p.Wait(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(mp.Slice[float32](memory))
	// Output: [0 0.25 0.5 0.75] <nil>
}

var sumMyShare = worker.Register("sumMyShare", func(_ context.Context, limit int) (sum int, _ error) {
	self := worker.Self()
	for n := self.Rank; n < limit; n += self.Size {
		sum += n
	}
	return sum, nil
})

func ExampleGroup() {
	ctx := context.Background()
	g, err := mp.StartGroup(ctx, 3, sumMyShare, 10, mp.Restarts(1))
	if err != nil {
		log.Fatal(err)
	}
	defer g.Free()
	fmt.Println(g.Wait(ctx))
	// Output: [18 12 15] <nil>
}

var readMotto = worker.Register("readMotto", func(ctx context.Context, _ struct{}) (string, error) {
	motto, err := mp.Open[*mp.Value[string]](ctx, "motto")
	if err != nil {
		return "", err
	}
	return motto.Load(ctx)
})

func ExamplePublish() {
	ctx := context.Background()
	motto, err := mp.NewValue(ctx, "festina lente")
	if err != nil {
		log.Fatal(err)
	}
	defer motto.Free() // which frees the name too
	if err := mp.Publish(ctx, "motto", motto); err != nil {
		log.Fatal(err)
	}

	p, err := mp.Start(ctx, readMotto, struct{}{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Wait(ctx))
	// Output: festina lente <nil>
}
