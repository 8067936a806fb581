package main

import (
	"runtime"
	"sync"
	"time"
)

func contend(perThread, iterations int, yields bool) {
	runtime.GOMAXPROCS(2)
	var mutex sync.Mutex
	var running sync.WaitGroup
	count, turns := 0, iterations/(2*perThread)+1
	started := time.Now()
	for i := 0; i < 2*perThread; i++ {
		running.Add(1)
		go func() {
			for left := turns; left > 0; left-- {
				mutex.Lock()
				count++
				if yields {
					runtime.Gosched()
				}
				mutex.Unlock()
			}
			running.Done()
		}()
	}
	running.Wait()
	elapsed := time.Since(started)
	require(count == 2*perThread*turns)
	reportTime("time", elapsed, count)
}

func runContend(perThread, iterations int) { contend(perThread, iterations, false) }

func runHold(perThread, iterations int) { contend(perThread, iterations, true) }
