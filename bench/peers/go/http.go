package main

import (
	"net"
	"sync"
	"time"
)

// The responder of bench/common/responder.c, with a goroutine for each connection.

const (
	endOfRequest = "\r\n\r\n"
	bufferSize   = 1024
)

var reply = []byte(
	"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, world\n")

var meter struct {
	sync.Mutex
	unusedConnections, warmUp, timed, requests int
	started                                    time.Time
	cpuStarted                                 time.Duration
}

type responder struct {
	matched int
	inUse   bool
}

func (r *responder) countRequest() {
	meter.Lock()
	defer meter.Unlock()
	if meter.unusedConnections > 0 {
		if !r.inUse {
			meter.unusedConnections--
		}
		r.inUse = true
		return
	}
	meter.requests++
	if meter.requests == meter.warmUp {
		report("begin", float64(meter.timed))
		meter.started, meter.cpuStarted = time.Now(), cpuNow()
	} else if meter.requests == meter.warmUp+meter.timed {
		elapsed := time.Since(meter.started)
		reportTime("cpu", cpuNow()-meter.cpuStarted, meter.timed)
		report("rate", float64(meter.timed)/elapsed.Seconds())
	}
}

// feed returns how many requests these bytes complete.
func (r *responder) feed(bytes []byte) (requests int) {
	for _, next := range bytes {
		switch next {
		case endOfRequest[r.matched]:
			r.matched++
		case '\r':
			r.matched = 1
		default:
			r.matched = 0
		}
		if r.matched == len(endOfRequest) {
			r.matched = 0
			requests++
			r.countRequest()
		}
	}
	return requests
}

func respond(connection net.Conn) {
	defer connection.Close()
	var state responder
	bytes := make([]byte, bufferSize)
	for {
		length, err := connection.Read(bytes)
		for owed := state.feed(bytes[:length]); owed > 0 && err == nil; owed-- {
			_, err = connection.Write(reply)
		}
		if err != nil {
			return
		}
	}
}

func runHTTP(connections, requests int) {
	meter.unusedConnections, meter.warmUp, meter.timed = connections, connections, requests
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	must(err)
	report("port", float64(listener.Addr().(*net.TCPAddr).Port))
	for {
		connection, err := listener.Accept()
		must(err)
		go respond(connection)
	}
}
