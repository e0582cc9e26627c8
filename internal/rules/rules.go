// Package rules holds those settings of a runner that only the gpuqueue command can give, so that dispatch need not export each.
package rules

import (
	"time"

	"gpuqueue/internal/plan"
	"gpuqueue/internal/when"
)

// Rules are dispatch.Config's further settings. The zero value asks for nothing.
type Rules struct {
	MaxLog   int64         // the bytes that an attempt may print; 0 for no limit
	Defaults string        // options for the tasks that do not say, as after #gq
	Hours    when.Hours    // tasks start only then
	WarmUp   time.Duration // for vram=auto; 0 for the usual

	Borrowing plan.Borrowing
}
