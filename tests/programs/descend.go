// Spins under 20 frames of one function.
package main

var turns int

//go:noinline
func spin() {
	for turns < 1e8 {
		turns++
	}
}

//go:noinline
func descend(depth int) {
	if depth > 1 {
		descend(depth - 1)
	} else {
		spin()
	}
}

func main() { descend(20) }
