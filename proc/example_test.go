package proc_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"gpuqueue/proc"
)

// A task outlives the Pool that started it, and another collects its result.
// The program's main has called proc.Main first.
func Example() {
	dir, err := os.MkdirTemp("", "results")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	output := filepath.Join(dir, "logs", "1.log")

	first, err := proc.NewPool(dir, true, os.Environ())
	if err != nil {
		log.Fatal(err)
	}
	first.Start(proc.Spec{Token: "1", Script: "echo training; exit 3", Dir: dir, Env: os.Environ(), Log: output})
	first.Close()

	second, err := proc.NewPool(dir, false, os.Environ())
	if err != nil {
		log.Fatal(err)
	}
	defer second.Close()
	second.Adopt("1")
	for range second.Changed() {
		for _, s := range second.Poll() {
			if s.Phase == proc.Exited {
				text, _ := os.ReadFile(output)
				fmt.Printf("%sexit code %d\n", text, *s.ExitCode)
				second.Forget(s.Token)
				return
			}
		}
	}
	// Output:
	// training
	// exit code 3
}
