// SPDX-License-Identifier: GPL-2.0-only

// Its stack grows within the calls that the tests count.
package main

//go:noinline
func Deep(n int) int {
	var frame [100]int
	frame[n%100] = 1
	if n == 0 {
		return 0
	}
	return Deep(n-1) + frame[n%100]
}

//go:noinline
func Wide(n int) int {
	var frame [10000]int
	frame[n] = n
	return frame[n/2*2]
}

func main() {
	Wide(42)
	Deep(999)
}
