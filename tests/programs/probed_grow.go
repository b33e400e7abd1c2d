// Deep recursion in goroutines, whose stacks are moved as they grow and which change threads.
package main

import (
	"fmt"
	"runtime"
)

//go:noinline
func descend(n int) int {
	var padding [64]int
	padding[n%64] = n
	if n == 0 {
		runtime.Gosched()
		return 0
	}
	return descend(n-1) + padding[n%64]
}

func main() {
	results := make(chan int)
	for i := 0; i < 3; i++ {
		go func() { results <- descend(200) }()
	}
	fmt.Println(<-results + <-results + <-results)
}
