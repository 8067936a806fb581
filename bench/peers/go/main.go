// The benchmark workloads on goroutines, with the protocol of bench/common/bench.h.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var workloads = map[string]func(size, iterations int){
	"yield":     runYield,
	"ping-pong": runPingPong,
	"pipeline":  runPipeline,
	"select":    runSelect,
	"spawn":     runSpawn,
	"tree":      runTree,
	"uneven":    runUneven,
	"idle":      runIdle,
	"timeout":   runTimeout,
	"postpone":  runPostpone,
	"fire":      runFire,
	"stream":    runStream,
	"wake":      runWake,
	"contend":   runContend,
	"hold":      runHold,
	"http":      runHTTP,

	"rally-deadline": twice(contextRally),
	"rally-pushed":   twice(contextRally),
	"rally-channel":  twice(channelRally),
	"fan-out":        twice(fanOut),
	"sleepers":       twice(sleepers),
	"file-write":     twice(fileWrite),
	"file-read":      twice(fileRead),
	"file-open":      twice(fileOpen),
	"line-write":     twice(lineWrite),
	"line-read":      twice(lineRead),
	"socket":         twice(socketRoundTrips),
}

func main() {
	runtime.GOMAXPROCS(1)
	if len(os.Args) == 4 {
		workload := workloads[os.Args[1]]
		size, _ := strconv.Atoi(os.Args[2])
		iterations, _ := strconv.Atoi(os.Args[3])
		if workload != nil && size > 0 && iterations > 0 {
			workload(size, iterations)
			return
		}
	}
	fmt.Fprintln(os.Stderr, "arguments: WORKLOAD SIZE ITERATIONS (both above 0)")
	os.Exit(2)
}

func require(condition bool) {
	if !condition {
		panic("wrong result")
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func report(name string, value float64) {
	fmt.Printf("%s %.3f\n", name, value)
}

// reportTime prints the nanoseconds that one of count operations took.
func reportTime(name string, total time.Duration, count int) {
	report(name, float64(total)/float64(count))
}

// cpuNow is the time spent on a processor by all threads of the process.
func cpuNow() time.Duration {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// scatter gives the same numbers as bench_scatter.
func scatter(index int) int {
	mixed := uint64(index+1) * 0x9e3779b97f4a7c15
	return int((mixed ^ mixed>>32) * 0xd6e8feb86659fd93 >> 32)
}

// sumBelow is 0 + 1 + ... + (count - 1).
func sumBelow(count int) int {
	return count * (count - 1) / 2
}
