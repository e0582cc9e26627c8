package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkAdd times `gpuqueue add` against a runner whose GPU is taken, with few and with many lines waiting.
func BenchmarkAdd(b *testing.B) {
	binary, results := build(b), table{}
	sizes := []string{"10", "100000"}
	for range *rounds {
		for _, size := range sizes {
			with(b, binary, 1, func(s *session) float64 {
				n, _ := strconv.Atoi(size)
				s.append(tasks(n, "600"))
				s.spawn(binary)
				s.awaitRunner(binary)

				plain := s.timeAdds(binary, 20, "", func(int) []string { return []string{"true"} })
				keyed := s.timeAdds(binary, 20, "", func(i int) []string { return []string{"--key", fmt.Sprint("k", i), "true"} })
				lines := s.timeAdds(binary, 1, strings.Join(tasks(5000, "1"), ""), func(int) []string { return []string{"-"} })
				results.add(size, plain, keyed, lines)
				return 0
			})
		}
	}
	results.print(sizes, "lines", "add, ms", "--key, ms", "5,000, ms")
}

func (s *session) awaitRunner(binary string) {
	for {
		out, _ := s.command(binary, "status", "1").Output() // it may fail until then
		if strings.Contains(string(out), "running") {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// timeAdds returns the median time of so many commands.
func (s *session) timeAdds(binary string, count int, stdin string, args func(int) []string) float64 {
	var took []float64
	for i := range count {
		add := s.command(binary, append([]string{"add"}, args(i)...)...)
		add.Stdin = strings.NewReader(stdin)
		began := time.Now()
		s.check(add.Run())
		took = append(took, ms(time.Since(began)))
	}
	return median(took)
}
