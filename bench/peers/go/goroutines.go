package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	pipelineRelays = 2
	selectQueues   = 4
	treeFanOut     = 10
	fallAsleep     = 200 * time.Microsecond
)

// turns is bench_turns_t. It takes no lock, which would be charged to Go: there is one processor,
// and goroutines that yield this often are not preempted.
type turns struct {
	warmUp, timed, taken, repeats, last int
	started                             time.Time
	elapsed                             time.Duration
}

func (t *turns) take(id int) bool {
	if t.last == id {
		t.repeats++
	}
	t.last = id
	t.taken++
	if t.taken == t.warmUp {
		t.started = time.Now()
	} else if t.taken == t.warmUp+t.timed {
		t.elapsed = time.Since(t.started)
	}
	return t.taken < t.warmUp+t.timed
}

func runYield(size, iterations int) {
	budget := turns{warmUp: 2 * size, timed: iterations, last: -1}
	start := make(chan struct{})
	var running sync.WaitGroup
	running.Add(size)
	for id := 0; id < size; id++ {
		go func(id int) {
			<-start
			for budget.take(id) {
				runtime.Gosched()
			}
			running.Done()
		}(id)
	}
	close(start)
	running.Wait()
	require(budget.elapsed > 0 && budget.repeats <= iterations/2)
	reportTime("time", budget.elapsed, iterations)
}

func produce(to chan<- int, count int) {
	for value := 0; value < count; value++ {
		to <- value
	}
	close(to)
}

// relay passes each value from one channel to the next, plus one.
func relay(from <-chan int, to chan<- int) {
	for value := range from {
		to <- value + 1
	}
	close(to)
}

func consume(from <-chan int) (sum int) {
	for value := range from {
		sum += value
	}
	return sum
}

func runPingPong(_, iterations int) {
	out, back := make(chan int), make(chan int)
	go relay(out, back)
	value := 0
	started := time.Now()
	for i := 0; i < iterations; i++ {
		out <- value
		value = <-back
	}
	elapsed := time.Since(started)
	require(value == iterations)
	reportTime("time", elapsed, iterations)
}

func runPipeline(capacity, iterations int) {
	tail := make(chan int, capacity)
	started := time.Now()
	go produce(tail, iterations)
	for i := 0; i < pipelineRelays; i++ {
		next := make(chan int, capacity)
		go relay(tail, next)
		tail = next
	}
	sum := consume(tail)
	elapsed := time.Since(started)
	require(sum == sumBelow(iterations)+pipelineRelays*iterations)
	reportTime("time", elapsed, iterations)
}

func runSelect(capacity, iterations int) {
	var queues [selectQueues]chan int
	for index := range queues {
		queues[index] = make(chan int, capacity)
		go func(index int) {
			for value := index; value < iterations; value += selectQueues {
				queues[index] <- value
			}
		}(index)
	}
	sum := 0
	started := time.Now()
	for i := 0; i < iterations; i++ {
		var value int
		select {
		case value = <-queues[0]:
		case value = <-queues[1]:
		case value = <-queues[2]:
		case value = <-queues[3]:
		}
		sum += value
	}
	elapsed := time.Since(started)
	require(sum == sumBelow(iterations))
	reportTime("time", elapsed, iterations)
}

func runSpawn(_, iterations int) {
	var running sync.WaitGroup
	value := 0
	addOne := func() {
		value++
		running.Done()
	}
	started := time.Now()
	for i := 0; i < iterations; i++ {
		running.Add(1)
		go addOne()
		running.Wait()
	}
	elapsed := time.Since(started)
	require(value == iterations)
	reportTime("time", elapsed, iterations)
}

func countLeaves(leaves int, parent chan<- int) {
	if leaves <= 1 {
		parent <- 1
		return
	}
	children := make(chan int, treeFanOut)
	for i := 0; i < treeFanOut; i++ {
		go countLeaves(leaves/treeFanOut, children)
	}
	total := 0
	for i := 0; i < treeFanOut; i++ {
		total += <-children
	}
	parent <- total
}

func runTree(leaves, iterations int) {
	root := make(chan int)
	started := time.Now()
	for i := 0; i < iterations; i++ {
		go countLeaves(leaves, root)
		require(<-root == leaves)
	}
	reportTime("time", time.Since(started), leaves*iterations)
}

func memoryBytes(field string) float64 {
	status, err := os.ReadFile("/proc/self/status")
	must(err)
	_, rest, _ := strings.Cut(string(status), field)
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	must(err)
	return kibibytes * 1024
}

func runIdle(size, _ int) {
	never := make(chan struct{})
	var waiting atomic.Int64
	resident, pageTables := memoryBytes("VmRSS:"), memoryBytes("VmPTE:")
	for i := 0; i < size; i++ {
		go func() {
			waiting.Add(1)
			<-never
		}()
	}
	for waiting.Load() < int64(size) {
		runtime.Gosched()
	}
	report("resident", (memoryBytes("VmRSS:")-resident)/float64(size))
	report("page-tables", (memoryBytes("VmPTE:")-pageTables)/float64(size))
}

// useTwoThreads makes an exception to a single processor. It locks the caller to its thread, and
// runs far on another.
func useTwoThreads(far func()) {
	runtime.GOMAXPROCS(2)
	runtime.LockOSThread()
	go func() {
		runtime.LockOSThread()
		far()
	}()
}

func runStream(capacity, iterations int) {
	values, sum := make(chan int, capacity), make(chan int)
	useTwoThreads(func() { sum <- consume(values) })
	started := time.Now()
	produce(values, iterations)
	require(<-sum == sumBelow(iterations))
	reportTime("time", time.Since(started), iterations)
}

func runWake(capacity, iterations int) {
	out, back := make(chan int, capacity), make(chan int, capacity)
	useTwoThreads(func() { relay(out, back) })
	value := 0
	var travelling time.Duration
	for i := 0; i < iterations; i++ {
		for idleSince := time.Now(); time.Since(idleSince) < fallAsleep; {
		}
		sentAt := time.Now()
		out <- value
		value = <-back
		travelling += time.Since(sentAt)
	}
	require(value == iterations)
	reportTime("time", travelling, iterations)
}
