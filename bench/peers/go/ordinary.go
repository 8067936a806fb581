package main

import (
	"bufio"
	"bytes"
	"context"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// twice runs a workload that returns its time and its number of operations, and reports the second
// run, as bench/common/in_fiber.h does.
func twice(workload func(size, iterations int) (time.Duration, int)) func(int, int) {
	return func(size, iterations int) {
		workload(size, iterations)
		elapsed, count := workload(size, iterations)
		reportTime("time", elapsed, count)
	}
}

func value[T any](result T, err error) T {
	must(err)
	return result
}

func share(size, iterations int) int { return (iterations + size - 1) / size }

// inGoroutines runs body in count goroutines, each with its index, and returns how long that took.
func inGoroutines(count int, body func(index int)) time.Duration {
	started := time.Now()
	var running sync.WaitGroup
	running.Add(count)
	for index := 0; index < count; index++ {
		go func(index int) {
			body(index)
			running.Done()
		}(index)
	}
	running.Wait()
	return time.Since(started)
}

// repeat returns how long count calls of step took, and count.
func repeat(count int, step func()) (time.Duration, int) {
	started := time.Now()
	for left := count; left > 0; left-- {
		step()
	}
	return time.Since(started), count
}

// rally is a ping-pong in each of several pairs. Unless expired is nil, every call also waits for it.
func rally(pairs, iterations int, expired <-chan struct{}) (time.Duration, int) {
	put := func(to chan int, ball int) { to <- ball }
	take := func(from chan int) int { return <-from }
	if expired != nil {
		put = func(to chan int, ball int) {
			select {
			case to <- ball:
			case <-expired:
				panic("expired")
			}
		}
		take = func(from chan int) int {
			select {
			case ball := <-from:
				return ball
			case <-expired:
				panic("expired")
			}
		}
	}
	mailboxes := make([]chan int, 2*pairs)
	for id := range mailboxes {
		mailboxes[id] = make(chan int)
	}
	return inGoroutines(2*pairs, func(id int) {
		own, other := mailboxes[id], mailboxes[id^1]
		for ball := share(pairs, iterations); ball > 0; ball-- {
			if id%2 == 0 {
				put(other, ball)
				require(take(own) == ball+1)
			} else {
				put(other, take(own)+1)
			}
		}
	}), pairs * share(pairs, iterations)
}

func channelRally(pairs, iterations int) (time.Duration, int) {
	return rally(pairs, iterations, nil)
}

func contextRally(pairs, iterations int) (time.Duration, int) {
	bounded, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	return rally(pairs, iterations, bounded.Done())
}

func fanOut(size, iterations int) (time.Duration, int) {
	values := make([]int, size)
	elapsed, batches := repeat(share(size, iterations), func() {
		inGoroutines(size, func(index int) {
			runtime.Gosched()
			values[index]++
		})
	})
	for _, each := range values {
		require(each == batches)
	}
	return elapsed, batches * size
}

func sleepers(size, iterations int) (time.Duration, int) {
	started, sleeps := cpuNow(), share(size, iterations)
	inGoroutines(size, func(int) {
		elapsed, _ := repeat(sleeps, func() { time.Sleep(time.Millisecond) })
		require(elapsed >= time.Duration(sleeps)*time.Millisecond)
	})
	return cpuNow() - started, size * sleeps
}

// newFile makes a temporary file of that many lines, each of size bytes. It also returns one line.
func newFile(size, lines int) (*os.File, []byte) {
	line := append(bytes.Repeat([]byte("x"), size-1), '\n')
	file := value(os.CreateTemp("", "xco-bench-"))
	value(file.WriteAt(bytes.Repeat(line, lines), 0))
	return file, line
}

func removeFile(file *os.File, length int) {
	must(os.Remove(file.Name()))
	require(value(file.Stat()).Size() == int64(length))
	must(file.Close())
}

func fileWrite(size, iterations int) (time.Duration, int) {
	file, line := newFile(size, 0)
	defer removeFile(file, size*iterations)
	return repeat(iterations, func() { value(file.Write(line)) })
}

func fileRead(size, iterations int) (time.Duration, int) {
	file, _ := newFile(size, 1)
	defer removeFile(file, size)
	block := make([]byte, size)
	return repeat(iterations, func() {
		require(value(file.ReadAt(block, 0)) == size && block[size-1] == '\n')
	})
}

func fileOpen(size, iterations int) (time.Duration, int) {
	must(os.Chdir(os.TempDir()))
	file, _ := newFile(size, 1)
	defer removeFile(file, size)
	name := value(file.Stat()).Name()
	return repeat(iterations, func() { must(value(os.Open(name)).Close()) })
}

func lineWrite(size, iterations int) (time.Duration, int) {
	file, line := newFile(size, 0)
	defer removeFile(file, size*iterations)
	started := time.Now()
	writer := bufio.NewWriter(file)
	for left := iterations; left > 0; left-- {
		value(writer.Write(line))
	}
	must(writer.Flush())
	return time.Since(started), iterations
}

func lineRead(size, iterations int) (time.Duration, int) {
	file, line := newFile(size, iterations)
	defer removeFile(file, size*iterations)
	reader := bufio.NewReader(file)
	return repeat(iterations, func() { require(copy(line, value(reader.ReadSlice('\n'))) == size) })
}

func socketRoundTrips(size, iterations int) (time.Duration, int) {
	var ends [2]net.Conn
	for side, fd := range value(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)) {
		ends[side] = value(net.FileConn(os.NewFile(uintptr(fd), "")))
	}
	return inGoroutines(2, func(side int) {
		message := make([]byte, 2*size)
		for turn := side; turn < 2*iterations+side; turn++ {
			if turn%2 == 0 {
				value(ends[side].Write(message[:size]))
			} else {
				require(value(ends[side].Read(message)) == size)
				message[size-1]++
			}
		}
		require(message[size-1] == byte(2*iterations-side))
	}), iterations
}
