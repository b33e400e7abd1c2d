// Calls functions with Go's own kinds of value.
package main

import "errors"

type request struct {
	urgent bool
	path   string
	sizes  []int16
}

var sink int
var missing = errors.New("missing")

//go:noinline
func serve(path string, body []byte, r *request) (size int, err error) {
	sink += len(body) + len(r.path)
	if path == "/gone" {
		return -1, missing
	}
	return len(path), nil // the marked line
}

//go:noinline
func many(a, b, c, d, e, f, g, h, i, j, k, l int) [2]int { return [2]int{a + j, k + l} }

//go:noinline
func ratio(n int) float64 { return float64(n) / 8 }

//go:noinline
func twice(n int) int { return 2 * n }

//go:noinline
func deepen(n int) int {
	var room [256]int
	if room[n%256] = n; n == 0 {
		return 0
	}
	return deepen(n-1) + room[n%7]
}

// Its arguments are on the goroutine's stack, which is moved, and then reused, while it runs.
//
//go:noinline
func grow(text string, counts []int) {
	sink += deepen(200) + len(text)
	counts[0]++
}

func main() {
	for _, path := range []string{"/index", "/gone", "/index", ""} {
		// Equal strings at different addresses.
		copied := string(append([]byte{}, path...))
		serve(copied, []byte("hi"), &request{true, copied, make([]int16, 17)})
	}
	many(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12)
	sink += int(ratio(20)) + twice(21)
	letters, counts := [2]byte{'o', 'k'}, [2]int{7, 9}
	grow(string(letters[:]), counts[:])
}
