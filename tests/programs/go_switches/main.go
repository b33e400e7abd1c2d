// Spends about the same time behind each of Go's stack switches.
package main

/*
void c_leaf(void), c_middle(void), c_thread(void), c_moving(void);
*/
import "C"

import (
	"runtime"
	"syscall"
	"time"
)

var sink int

//go:noinline
func viaC() { C.c_leaf() }

//go:noinline
func viaCallback() { C.c_middle() }

//go:noinline
func viaThread() { C.c_thread() }

//export goCallback
func goCallback() {
	goLeaf()
	C.c_leaf()
}

//go:noinline
func goLeaf() {
	for i := 0; i < 300000; i++ {
		sink += i
	}
}

//go:noinline
func viaSystemStack() {
	var pcs [32]uintptr
	for i := 0; i < 500; i++ {
		runtime.Callers(0, pcs[:])
	}
}

//go:noinline
func viaVdso() {
	for i := 0; i < 5000; i++ {
		sink += time.Now().Nanosecond()
	}
}

//go:noinline
func grow(depth int) int {
	var pad [256]int
	pad[depth&255] = depth
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + pad[sink&255]
}

//go:noinline
func growing(done chan int) { done <- grow(100) }

//go:noinline
func viaGrowth() {
	done := make(chan int)
	go growing(done)
	<-done
}

//export goGrow
func goGrow() { grow(20) }

//go:noinline
func moving(done chan int) {
	C.c_moving()
	done <- 0
}

// The goroutine's stack has moved by the time that C goes on.
//
//go:noinline
func viaMove() {
	done := make(chan int)
	go moving(done)
	<-done
}

//go:noinline
func viaSignal() {
	for i := 0; i < 100; i++ {
		syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGURG)
	}
}

func main() {
	for _, step := range []func(){viaC, viaCallback, viaThread, viaSystemStack, viaVdso, viaGrowth,
		viaMove, viaSignal} {
		for end := cpuTime() + 150*time.Millisecond; cpuTime() < end; {
			step()
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
