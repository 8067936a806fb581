package main

import (
	"runtime"
	"sync"
	"time"
)

// leafWork is that of bench/xco/spread.c.
func leafWork(index, total int) uint64 {
	rounds := 16 << (scatter(index) % 8)
	if index < total/4 {
		rounds *= 4
	}
	value := uint64(index)
	for range rounds {
		value = (value ^ value>>29) * 0x9e3779b97f4a7c15
	}
	return value
}

func sumTree(first, leaves, total int) (sum uint64) {
	if leaves <= 1 {
		return leafWork(first, total)
	}
	var children sync.WaitGroup
	var sums [treeFanOut]uint64
	share := leaves / treeFanOut
	for i := range treeFanOut {
		children.Go(func() { sums[i] = sumTree(first+i*share, share, total) })
	}
	children.Wait()
	for _, part := range sums {
		sum += part
	}
	return sum
}

func runUneven(leaves, _ int) {
	runtime.GOMAXPROCS(2)
	started := time.Now()
	sum := sumTree(0, leaves, leaves)
	elapsed := time.Since(started)
	for i := range leaves {
		sum -= leafWork(i, leaves)
	}
	require(sum == 0)
	reportTime("time", elapsed, leaves)
}
