// SPDX-License-Identifier: MIT

// A call whose stack grows, and which gives way to a goroutine that is no part of it.
package main

import "runtime"

//go:noinline
func count(rounds int) (sum int) {
	for i := 0; i < rounds; i++ {
		sum += i ^ sum
	}
	return
}

//go:noinline
func deep(levels int) int {
	if levels == 0 {
		return 0
	}
	return deep(levels-1) + 1
}

//go:noinline
func bystander(turns chan int) {
	for turn := range turns {
		turns <- turn + 1
	}
}

//go:noinline
func target(turns chan int) int {
	sum := deep(300)
	turns <- sum
	return <-turns + count(1000)
}

func main() {
	runtime.GOMAXPROCS(1)
	turns := make(chan int)
	go bystander(turns)
	println(target(turns) + count(5000))
}
