package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gpuqueue/internal/dev/testrepo"
)

// BenchmarkSnapshot times `gpuqueue add` of a sweep with snapshot=yes in a repository of 5,000 files of 4 kB,
// one of them edited. The command returns when the snapshot is on the disk. CPU time includes git's.
func BenchmarkSnapshot(b *testing.B) {
	binary := build(b)
	var wall, cpu, attempt []float64
	for range *rounds {
		with(b, binary, 1, func(s *session) float64 {
			repo := projectOf(s, 5000)
			repo.Do("echo edited >>d0/f0.py")
			add := s.command(binary, "add", "--file", s.file, "--snapshot", "yes", "-")
			add.Dir = repo.Dir
			add.Stdin = strings.NewReader(strings.Join(tasks(100, "0"), ""))

			began := time.Now()
			s.check(add.Run())
			wall = append(wall, ms(time.Since(began)))
			cpu = append(cpu, ms(add.ProcessState.UserTime()+add.ProcessState.SystemTime()))

			stored, err := os.ReadDir(filepath.Join(s.Home, ".task_queue.txt.gpuqueue/code/stored"))
			if err != nil || len(stored) != 1 {
				b.Fatalf("the sweep has %d snapshots (%v)", len(stored), err)
			}
			s.spawn(binary)
			attempt = append(attempt, gaps(s.ended(4)))
			return 0
		})
	}
	fmt.Printf("A snapshot of 5,000 files for 100 tasks: %.0f ms, and %.0f ms of CPU. GPU idle between two of them: %.0f ms\n", median(wall), median(cpu), median(attempt))
}

// BenchmarkInRepository takes the figures of BenchmarkPeers for tasks without a snapshot, outside and inside such a repository.
func BenchmarkInRepository(b *testing.B) {
	binary := build(b)
	plain := contenders()[0]
	inside := plain
	inside.name = "in a repository"
	inside.start = func(s *session, _ string) {
		s.append(nil)
		cmd := s.command(binary)
		cmd.Dir = projectOf(s, 5000).Dir
		s.check(cmd.Start())
		go func() { _ = cmd.Wait() }()
	}

	figures := table{}
	for range *rounds {
		for _, c := range []contender{plain, inside} {
			figures.add(c.name, with(b, binary, 1, c.handoff), with(b, binary, 1, c.submit), with(b, binary, 8, c.perTask))
		}
	}
	figures.print([]string{plain.name, inside.name}, "ms", "handoff", "submit", "per task")
}

func projectOf(s *session, files int) testrepo.Repo {
	dir := filepath.Join(s.Home, "project")
	for i := range files {
		var text strings.Builder
		for line := 0; text.Len() < 4000; line++ {
			fmt.Fprintf(&text, "value_%d = compute(%d, %x)\n", line, i, line*i*2654435761)
		}
		path := filepath.Join(dir, fmt.Sprintf("d%d/f%d.py", i%100, i))
		s.check(os.MkdirAll(filepath.Dir(path), 0o755))
		s.check(os.WriteFile(path, []byte(text.String()), 0o644))
	}
	return testrepo.New(s.b, dir, "git config gc.auto 0")
}
