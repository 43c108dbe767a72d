// SPDX-License-Identifier: MIT

// Goroutines that wait in the same place, move between threads, outgrow their stacks and are
// preempted. Each calls a mark of its own afterwards.
package main

import (
	"runtime"
	"sync"
	"sync/atomic"
)

var sink, stop int64

//go:noinline
func markFirst() { atomic.AddInt64(&sink, 1) }

//go:noinline
func markSecond() { atomic.AddInt64(&sink, 2) }

//go:noinline
func markGrown() { atomic.AddInt64(&sink, 3) }

//go:noinline
func markPreempted() { atomic.AddInt64(&sink, 4) }

//go:noinline
func exchange(in, out chan int, mark func()) {
	for i := 0; i < 50; i++ {
		out <- <-in
		runtime.Gosched()
		mark()
	}
}

//go:noinline
func first(in, out chan int, done *sync.WaitGroup) {
	exchange(in, out, markFirst)
	done.Done()
}

//go:noinline
func second(in, out chan int, done *sync.WaitGroup) {
	exchange(in, out, markSecond)
	done.Done()
}

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + 1
}

//go:noinline
func grow() {
	descend(500)
	markGrown()
}

// It makes no call, so only a signal can take its thread away.
//
//go:noinline
func spin(started *int64) {
	atomic.StoreInt64(started, 1)
	// Divisions are slow, which keeps the trace short.
	for x := int64(3); atomic.LoadInt64(&stop) == 0; x = 1<<62/(1<<62/(1<<62/x+1)+1) + 3 {
	}
	markPreempted()
}

func main() {
	var done sync.WaitGroup
	var started int64
	there, back := make(chan int, 1), make(chan int, 1)

	done.Add(3)
	go first(there, back, &done)
	go second(back, there, &done)
	go func() { spin(&started); done.Done() }()
	there <- 0
	grow()
	for atomic.LoadInt64(&started) == 0 {
		runtime.Gosched()
	}
	runtime.GC()
	atomic.StoreInt64(&stop, 1)
	done.Wait()
}
