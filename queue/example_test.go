package queue_test

import (
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpuqueue/queue"
)

// records is a Store. A real one is durable.
type records map[string][]byte

func (r records) Scan(from, to string, visit func(string, []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(r)) {
		if from <= key && key < to && r[key] != nil {
			if err := visit(key, r[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Take the first task of a file, and then its line.
func ExampleFile() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "tasks.txt")
	check(os.WriteFile(path, []byte("python a.py #gq gpus=2\npython b.py\n"), 0o600))

	at, err := queue.Locate(path)
	check(err)
	check(at.MakeState())
	store := records{}
	file, err := queue.Open(at, store, queue.Config{Dir: dir})
	check(err)
	check(file.Attach())
	commit := func() error {
		maps.Copy(store, file.Checkpoint())
		file.Committed()
		return nil
	}

	for saving := true; saving; saving, _ = file.Unsettled() {
		time.Sleep(time.Until(file.NextRead()))
		_, err = file.Read(time.Now())
		check(err)
	}
	task := file.Waiting()[0]
	file.Take(task.ID)
	check(commit()) // only now may it start
	fmt.Printf("start on %d GPUs: %s\n", task.GPUs, task.Command)

	draft := file.Draft(time.Now())
	check(draft.Write())
	check(file.Replace(draft, time.Now(), commit))
	data, err := os.ReadFile(path)
	check(err)
	_, left, _ := strings.Cut(string(data), "\n") // below the revision comment
	fmt.Print("left: ", left)
	// Output:
	// start on 2 GPUs: python a.py
	// left: python b.py
}
