// Package examples holds the task files that `gpuqueue demo` drains.
package examples

import "embed"

// Files are the example task files and the stand-in for a training script that they call.
//
//go:embed tasks.txt tasks.yaml train.sh
var Files embed.FS
