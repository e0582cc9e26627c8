// Gpuqueue runs the lines of a task file on idle GPUs.
package main

import (
	"os"

	"gpuqueue/internal/cli"
)

func main() { os.Exit(cli.Main()) }
