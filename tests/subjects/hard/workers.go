// SPDX-License-Identifier: MIT

// Goroutines, growing stacks, garbage collection, preemption by signal and a recovered fault.
package main

import (
	"fmt"
	"runtime"
)

//go:noinline
func collatz(n int) []int {
	if n == 1 {
		return nil
	}
	if n%2 == 0 {
		return append(collatz(n/2), n)
	}
	return append(collatz(3*n+1), n)
}

func fault(pointer *int) (value int) {
	defer func() { fmt.Println(recover() != nil) }()
	return *pointer
}

func main() {
	results := make(chan int)
	for worker := 0; worker < 4; worker++ {
		go func(first int) {
			sum := 0
			for n := first; n < 8000; n += 4 {
				sum += len(collatz(n))
			}
			results <- sum
		}(worker + 1)
	}
	runtime.GC()
	fmt.Println(<-results + <-results + <-results + <-results)
	fault(nil)
}
