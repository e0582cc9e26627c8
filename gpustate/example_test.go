package gpustate_test

import (
	"errors"
	"fmt"
	"log"
	"os"

	"gpuqueue/gpustate"
)

func Example() {
	locks, err := os.MkdirTemp("", "locks")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(locks)
	m, err := gpustate.Open(gpustate.Config{LockDir: locks, MaxLoad: 0.1, MaxMemory: 0.1, Simulate: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()

	first := m.Survey().GPUs[0]
	hold, err := m.Claim(gpustate.Request{Task: 1, UUIDs: []string{first.UUID}})
	if err != nil {
		log.Fatal(err)
	}
	defer hold.Release()

	_, err = m.Claim(gpustate.Request{Task: 2, UUIDs: []string{first.UUID}})
	fmt.Println("conflict:", errors.Is(err, gpustate.ErrConflict))
	for _, g := range m.Survey().GPUs {
		fmt.Println("GPU", g.Index, "idle:", g.Idle())
	}
	// Output:
	// conflict: true
	// GPU 0 idle: false
	// GPU 1 idle: true
}
