package main

import "dragonmp.example/pool"

func ours(count int, m measure) side { return side{"dragonmp", count, m} }

func benchmarks() []benchmark {
	return []benchmark{
		{"Queue round trip, 64 bytes", ours(200_000, queueRoundTrip), python(3000, "queue_round_trip"), 30},
		{"Queue one way, 64 bytes", ours(3_000_000, oneWay(smallBytes)), python(40_000, "queue_small"), 30},
		{"Queue one way, 1 MiB of bytes", ours(2000, oneWay(largeBytes)), python(300, "queue_bytes"), 5},
		{"Queue one way, 1 MiB of float64", ours(2000, oneWay(largeFloats)), python(300, "queue_floats"), 5},
		{"Map, chunk size 1", ours(1_000_000, mapTrivial(pool.Native, pool.ChunkSize(1))), python(10_000, "map_chunk_1"), 30},
		{"Map, chunk size 1, PATCHED", ours(500_000, mapTrivial(pool.Patched, pool.ChunkSize(1))), python(10_000, "map_chunk_1"), 30},
		{"Apply round trip", ours(100_000, apply(pool.Native)), python(3000, "apply"), 20},
		{"Apply round trip, PATCHED", ours(100_000, apply(pool.Patched)), python(3000, "apply"), 20},
		{"Start and wait for a process", ours(100, startAndWait), python(10, "spawn"), 8},
		{"News of a death", ours(100, newsOfDeath), python(50, "death"), 0},
		{"Dict put and get", ours(1_000_000, dictPutAndGet), python(4000, "dict"), 50},
		{"Shared counter, two processes", ours(2_000_000, sharedCounter), python(100_000, "counter"), 3},
		{"Pipe round trip, 64 bytes", ours(200_000, pipeRoundTrip), python(5000, "pipe_round_trip"), 15},
		{"Queue round trip between C programs", ours(200_000, cRoundTrip), side{"Go", 200_000, queueRoundTrip}, 1.0 / 3},
		{"Word count", ours(1, countWords(onPool)), side{"goroutines", 1, countWords(onGoroutines)}, 0.8},
	}
}
