// Wordcount prints the commonest words in a folder of text files, counted by a
// pool of worker processes.
//
//	go run ./examples/wordcount [-top N] [-letters N] [FOLDER]
//
// The default folder is Go's own source tree.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"slices"
	"unicode/utf8"

	"dragonmp.example/examples/wordcount/words"
	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

var count = worker.Register("count", words.Count)

func main() {
	worker.Init()
	log.SetFlags(0)
	top := flag.Int("top", 10, "how many words to print")
	letters := flag.Int("letters", 4, "leave out words shorter than this")
	flag.Parse()
	if err := run(context.Background(), flag.Args(), *top, *letters); err != nil {
		log.Fatal("wordcount: ", err)
	}
}

func run(ctx context.Context, args []string, top, letters int) error {
	if len(args) > 1 || top < 0 {
		return errors.New("usage: wordcount [-top N] [-letters N] [FOLDER]")
	}
	folder, err := folderIn(args)
	if err != nil {
		return err
	}
	groups, err := words.Groups(folder)
	if err != nil {
		return err
	}

	p, err := pool.New(ctx)
	if err != nil {
		return err
	}
	defer p.Close()

	total := map[string]int{}
	for counts, err := range pool.IMapUnordered(ctx, p, count, slices.Values(groups)) {
		if err != nil {
			return err
		}
		words.Merge(total, counts)
	}

	maps.DeleteFunc(total, func(word string, _ int) bool { return utf8.RuneCountInString(word) < letters })
	ranked := slices.SortedFunc(maps.Keys(total), func(a, b string) int {
		return cmp.Or(cmp.Compare(total[b], total[a]), cmp.Compare(a, b))
	})
	fmt.Printf("%d different words in %s, counted by %d processes\n", len(total), folder, p.Workers())
	for _, word := range ranked[:min(top, len(ranked))] {
		fmt.Printf("%9d  %s\n", total[word], word)
	}
	return nil
}

func folderIn(args []string) (string, error) {
	if len(args) == 0 {
		return words.GoSource()
	}
	return args[0], nil
}
