package machine

import (
	"os"
	"path/filepath"

	"gpuqueue/gpustate"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/state"
)

// LockDirOf says where a runner with this config meets its colleagues. On pretend GPUs it meets none.
func LockDirOf(config gpustate.Config) state.LockDir {
	host, _ := os.Hostname() // it fails only where there is no kernel to ask
	path, err := filepath.Abs(config.LockDir)
	if err != nil || config.Simulate > 0 {
		return state.LockDir{}
	}
	return state.LockDir{Host: host, Path: path}
}

// Colleagues returns those who wait where a queue's live or last runner met them. Only that host can tell.
func Colleagues(settings state.Settings) []gpustate.Waiter {
	host, _ := os.Hostname()
	if settings.Cluster || settings.LockDir.Host != host {
		return nil
	}
	return plan.Colleagues(gpustate.Waiters(settings.LockDir.Path))
}
