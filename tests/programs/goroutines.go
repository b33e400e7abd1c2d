// Goroutines that wait in several ways. It prints the runtime's own account of them, and hangs.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

var lock sync.Mutex

//go:noinline
func sleeper() { time.Sleep(time.Hour) }

//go:noinline
func receiver(channel chan int) { <-channel }

//go:noinline
func locker() { lock.Lock() }

//go:noinline
func nested(depth int) {
	if depth > 0 {
		nested(depth - 1)
	}
	sleeper()
}

func main() {
	lock.Lock()
	for i := 0; i < 3; i++ {
		go sleeper()
	}
	go receiver(make(chan int))
	go locker()
	go pprof.Do(context.Background(), pprof.Labels("user", "seven"), func(context.Context) { nested(3) })
	time.Sleep(100 * time.Millisecond)
	text := make([]byte, 1<<20)
	os.Stdout.Write(text[:runtime.Stack(text, true)])
	os.Stdout.Close()
	select {}
}
