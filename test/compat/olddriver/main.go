// Olddriver is package driver as a program. The tests in test/compat build it
// against the released library.
package main

import "github.com/onceward/onceward/test/compat/driver"

func main() { driver.Main() }
