package reading

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"gpuqueue/internal/text"
)

func encode(t testing.TB, r *Reader) []byte {
	var stored bytes.Buffer
	if err := gob.NewEncoder(&stored).Encode(r); err != nil {
		t.Fatal(err)
	}
	return stored.Bytes()
}

// readInPieces cuts a log at random. Between the pieces it takes summaries, and now and then stores and restores the reader.
func readInPieces(t testing.TB, log []byte, seed uint64) Summary {
	random := rand.New(rand.NewPCG(seed, 0))
	r := new(Reader)
	for len(log) > 0 {
		n := 1 + random.IntN(len(log))/(1+random.IntN(4))
		_, _ = r.Write(log[:n])
		log = log[n:]
		r.Summary(random.IntN(2) == 0)

		if random.IntN(8) == 0 {
			stored := encode(t, r)
			r = new(Reader)
			if err := gob.NewDecoder(bytes.NewReader(stored)).Decode(r); err != nil {
				t.Fatal(err)
			}
		}
	}
	return r.Summary(false)
}

// FuzzReader checks that a summary is safe and within its bounds, and that no cutting of the bytes changes it.
func FuzzReader(f *testing.F) {
	var all strings.Builder
	for _, cases := range [][]struct{ name, log, want string }{metricCases, progressCases, causeCases} {
		for i, c := range cases {
			f.Add([]byte(c.log[:min(len(c.log), 2000)]), uint64(i))
			all.WriteString(c.log)
		}
	}
	f.Add([]byte(all.String()), uint64(0))

	f.Fuzz(func(t *testing.T, log []byte, seed uint64) {
		whole := read(string(log))
		if got, want := fmt.Sprint(readInPieces(t, log, seed)), fmt.Sprint(whole); got != want {
			t.Fatalf("in pieces: %s\nwhole: %s", got, want)
		}
		if p := whole.Progress; !(p.Fraction >= 0 && p.Fraction <= 1) || p.Left < 0 || p.Left > 0 && !p.WholeRun {
			t.Errorf("progress %+v", p)
		}
		texts := []string{whole.LastLine, whole.Cause}
		for _, m := range whole.Metrics {
			texts = append(texts, m.Name, m.Line)
			if m.Name == "" || len(m.Curve) == 0 || len(m.Curve) > MostPoints || fmt.Sprint(m.Curve[len(m.Curve)-1].Y) != fmt.Sprint(m.Value) {
				t.Errorf("metric %+v", m)
			}
		}
		for _, s := range texts {
			if s != text.Line(s) || len([]rune(s)) > longestQuote {
				t.Errorf("text %q", s)
			}
		}
	})
}

func TestAReaderStaysSmall(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var names, values bytes.Buffer
	for i := range 50_000 {
		fmt.Fprintf(&names, "loss_%d: 0.5\n", i)
		fmt.Fprintf(&values, "step %d loss: 0.5\n", i)
	}

	for what, log := range map[string][]byte{"one line": bytes.Repeat([]byte("loss: 0.5 "), 400_000), "noise": noise, "names": names.Bytes(), "values": values.Bytes()} {
		var r Reader
		_, _ = r.Write(log)
		_, _ = r.Write([]byte("\ntest acc: 0.75\n"))
		if size := len(encode(t, &r)); size > 64<<10 || len(r.line.names) > cachedNames {
			t.Errorf("%s: the reader holds %d bytes and %d names", what, size, len(r.line.names))
		}
		if got := metricsOf(r.Summary(false)); !strings.HasSuffix(got, "test acc=0.75") {
			t.Errorf("%s hid the last metric: %.200s", what, got)
		}
	}
}

func TestAHalfWrittenNumberWaits(t *testing.T) {
	var r Reader
	_, _ = r.Write([]byte("loss: 0.5\nacc: 0.75 loss: 1.25e"))
	if s := r.Summary(true); metricsOf(s) != "loss=0.5; acc=0.75" || s.LastLine != "acc: 0.75 loss: 1.25e" {
		t.Errorf("got %s and %q", metricsOf(s), s.LastLine)
	}
}

func TestCurves(t *testing.T) {
	lines := func(format string, from, to int) string {
		var log strings.Builder
		for i := from; i <= to; i++ {
			fmt.Fprintf(&log, format+" loss: %[1]d.5\n", i)
		}
		return log.String()
	}
	next := AttemptRule + "2 ---\n"
	for _, c := range []struct{ log, want string }{
		{lines("step %d0", 1, 2), "step [{10 1.5} {20 2.5}]"},
		{lines("Epoch %d/9", 1, 2), "epoch [{1 1.5} {2 2.5}]"},
		{lines("run%d:", 4, 5), " [{1 4.5} {2 5.5}]"},
		{"Epoch 1 [5/10] loss: 3.5\nEpoch 2 [5/10] loss: 2.5\n", "epoch [{0.5 3.5} {1.5 2.5}]"},
		{lines("step %d", 1, 2) + lines("step %d", 1, 1), " [{1 1.5} {2 2.5} {3 1.5}]"},
		{lines("step %d", 1, 4) + next + "step 3 loss: 0.5\n", "step [{1 1.5} {2 2.5} {3 0.5}]"},
		{lines("run%d:", 1, 4) + next + "loss: 0.5\n", " [{1 0.5}]"},
	} {
		m := read(c.log).Metrics[0]
		if got := fmt.Sprintf("%s %v", m.Axis, m.Curve); got != c.want {
			t.Errorf("%q: got %s, want %s", c.log, got, c.want)
		}
	}

	curve := read(lines("step %d", 0, 9999)).Metrics[0].Curve
	if len(curve) < MostPoints/2 || curve[len(curve)-1] != (Point{9999, 9999.5}) {
		t.Fatalf("%d points, the last %v", len(curve), curve[len(curve)-1])
	}
	for i, p := range curve[:len(curve)-1] {
		if p.X != float64(i)*curve[1].X {
			t.Fatalf("point %d is %v, after a first gap of %v", i, p, curve[1].X)
		}
	}
}

func TestABarThatStandsStillHasNoTimeLeft(t *testing.T) {
	for _, c := range []struct{ left, step, silent, want time.Duration }{
		{6 * time.Second, time.Second, 2 * time.Second, 4 * time.Second},
		{6 * time.Second, time.Second, 7 * time.Second, 0},
		{time.Hour, time.Second, 2 * time.Minute, 0},
		{time.Hour, 5 * time.Minute, 2 * time.Minute, 58 * time.Minute},
	} {
		if got := (Progress{Left: c.left, Step: c.step}).LeftAfter(c.silent); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func BenchmarkWrite(b *testing.B) {
	for name, format := range map[string]string{
		"bars":    "\rEpoch 3:  40%%|████      | %d/20000 [00:32<00:48,  2.50it/s, loss=0.%[1]d, acc=0.583]",
		"metrics": "2031-02-03 04:05:06,789 - INFO - Epoch [3][%d/20000]  lr: 1.0e-03  eta: 0:06:28  time: 0.0348  loss: 2.%[1]d  acc: 71.25\n",
		"prose":   "The quick brown fox number %d has jumped over the lazy dog, and is now on its way home again.\n",
	} {
		var log bytes.Buffer
		for i := range 10000 {
			fmt.Fprintf(&log, format, i)
		}
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(log.Len()))
			for b.Loop() {
				_, _ = new(Reader).Write(log.Bytes())
			}
		})
	}
}
