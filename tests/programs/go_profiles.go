// Writes each of Go's own profiles as NAME.pb.gz and NAME.txt, and all goroutines as traceback.txt.
package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"sync"
	"time"
)

type store struct{ kept [][]byte }

var dropped []byte

//go:noinline
func (s *store) grow(size int) {
	s.kept = append(s.kept, make([]byte, size))
	dropped = make([]byte, size/3)
}

func inlined(forever chan int) { <-forever }

//go:noinline
func wait(depth int, forever chan int) {
	if depth > 0 {
		wait(depth-1, forever)
	}
	inlined(forever)
}

//go:noinline
func contend() {
	var lock sync.Mutex
	for i := 0; i < 200; i++ {
		lock.Lock()
		go func() { time.Sleep(time.Millisecond); lock.Unlock() }()
		lock.Lock()
		go func() { time.Sleep(time.Millisecond); lock.Unlock() }()
		lock.Lock()
		lock.Unlock()
	}
}

func write(name, path string, form int) {
	file, _ := os.Create(path)
	pprof.Lookup(name).WriteTo(file, form)
}

func main() {
	runtime.SetBlockProfileRate(1)
	runtime.SetMutexProfileFraction(13)
	forever := make(chan int)
	for _, depth := range []int{0, 0, 0, 1, 500} {
		go wait(depth, forever)
	}
	var s store
	for i := 0; i < 300; i++ {
		s.grow(100000)
	}
	contend()
	runtime.GC() // the heap's profile stands still between collections
	debug.SetGCPercent(-1)
	for _, name := range []string{"heap", "block", "mutex", "goroutine"} {
		write(name, name+".pb.gz", 0)
		write(name, name+".txt", 1)
	}
	write("goroutine", "traceback.txt", 2)
	runtime.KeepAlive(s)
}
