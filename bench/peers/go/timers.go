package main

import (
	"sync"
	"time"
)

const (
	farAwayMs    = 3600 * 1000
	fireWindowMs = 200
)

func milliseconds(count int) time.Duration {
	return time.Duration(count) * time.Millisecond
}

func armPending(count int, callback func()) []*time.Timer {
	timers := make([]*time.Timer, count)
	for i := range timers {
		timers[i] = time.AfterFunc(milliseconds(farAwayMs+i), callback)
	}
	return timers
}

func cancelPending(timers []*time.Timer) {
	for _, timer := range timers {
		require(timer.Stop())
	}
}

func neverDue() {
	require(false)
}

func runTimeout(size, iterations int) {
	pending := armPending(size, neverDue)
	timer := time.AfterFunc(milliseconds(farAwayMs), neverDue)
	started := time.Now()
	for i := 0; i < iterations; i++ {
		timer.Reset(milliseconds(farAwayMs + scatter(i)%size))
		require(timer.Stop())
	}
	elapsed := time.Since(started)
	cancelPending(pending)
	reportTime("time", elapsed, iterations)
}

func runPostpone(size, iterations int) {
	pending := armPending(size, neverDue)
	started := time.Now()
	for i := 0; i < iterations; i++ {
		require(pending[i%size].Reset(milliseconds(farAwayMs + size + i)))
	}
	elapsed := time.Since(started)
	cancelPending(pending)
	reportTime("time", elapsed, iterations)
}

func runFire(size, _ int) {
	var unfired sync.WaitGroup
	unfired.Add(size)
	countFired := unfired.Done
	started := cpuNow()
	for i := 0; i < size; i++ {
		time.AfterFunc(milliseconds(1+scatter(i)%fireWindowMs), countFired)
	}
	unfired.Wait()
	reportTime("time", cpuNow()-started, size)
}
