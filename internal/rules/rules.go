// Package rules holds those settings of a runner that only the gpuqueue command can give, so that dispatch need not export each.
package rules

// Rules are dispatch.Config's further settings. The zero value asks for nothing.
type Rules struct{}
