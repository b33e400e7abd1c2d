// Spins under two sets of pprof labels, and under none.
package main

import (
	"context"
	"runtime/pprof"
	"time"
)

var sink int

//go:noinline
func spin() {
	for end := time.Now().Add(150 * time.Millisecond); time.Now().Before(end); {
		for i := 0; i < 10000; i++ {
			sink += i
		}
	}
}

//go:noinline
func buy(context.Context) { spin() }

//go:noinline
func look(context.Context) { spin() }

//go:noinline
func unlabelled() { spin() }

func main() {
	pprof.Do(context.Background(), pprof.Labels("route", "/buy", "tenant", "größe"), buy)
	pprof.Do(context.Background(), pprof.Labels("route", "/look"), look)
	unlabelled()
}
