package metrics

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

func sample() Sample {
	return Sample{Paused: true, Counts: map[dispatch.State]int{dispatch.Waiting: 7}, GPUs: []gpustate.GPU{
		{Index: 0, UUID: "GPU-a", Name: "A100 \"x\"\n\xff", Total: 80 * text.GiB, Usable: 79 * text.GiB, Used: 20 * text.GiB, Load: 0.5, Mine: true, Claims: []gpustate.Claim{{}}},
		{Index: 1, State: gpustate.Unavailable, Load: -1},
		{Index: 2, Slice: true, Total: text.GiB, Usable: text.GiB, Load: -1},
		{Index: 2, Slice: true, Total: text.GiB, Usable: text.GiB, Load: -1},
	}}
}

func scrape(t *testing.T) string {
	t.Helper()
	closer, err := Serve("0", sample)
	if err != nil {
		t.Fatal(err)
	}
	defer closer.Close()
	address := closer.Addr().String()
	if _, err := Serve(address, sample); err == nil || !strings.Contains(err.Error(), "choose another address") {
		t.Errorf("a second listener on %s: %v", address, err)
	}
	response, err := http.Get("http://" + address)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestAScrape(t *testing.T) {
	page := scrape(t)
	for line, want := range map[string]bool{
		"gpuqueue_paused 1\n":                              true,
		`gpuqueue_tasks{state="waiting"} 7`:                true,
		`gpuqueue_tasks{state="lost"} 0`:                   true,
		`gpuqueue_gpu_utilization_ratio{gpu="0"} 0.5`:      true,
		`gpuqueue_gpu_idle{gpu="0"} 0`:                     true,
		`gpuqueue_gpu_idle{gpu="2.1"} 1`:                   true,
		`gpuqueue_gpu_memory_used_bytes{gpu="0"} 2.147483`: true,
		`gpuqueue_gpu_utilization_ratio{gpu="1"}`:          false,
		`gpuqueue_gpu_utilization_ratio{gpu="2.0"}`:        false,
		`gpuqueue_gpu_memory_used_bytes{gpu="1"}`:          false,
	} {
		if strings.Contains(page, line) != want {
			t.Errorf("%q should be there: %v\n%s", line, want, page)
		}
	}
}

func TestPromtoolAcceptsAScrape(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed")
	}
	cmd := exec.Command("promtool", "check", "metrics")
	cmd.Stdin = strings.NewReader(scrape(t))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

// The bytes are what TensorBoard's own RecordWriter gives for this payload.
func TestARecordIsFramedAsTensorBoardFramesIt(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "events"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := (&eventFile{file: file}).write([]byte("hello")); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(file.Name())
	if got, want := hex.EncodeToString(data), "0500000000000000eab2043e68656c6c6fbb1f1c19"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheBoardSamplesAtOnceAndThenAtIntervals(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "runs", "board")
	synctest.Test(t, func(t *testing.T) {
		b, err := TensorBoard(dir, time.Minute, sample, func(s string) { t.Error(s) })
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(150 * time.Second)
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	files, _ := filepath.Glob(filepath.Join(dir, "events.out.tfevents.*.0"))
	if len(files) != 1 {
		t.Fatalf("files: %v", files)
	}
	data, _ := os.ReadFile(files[0])
	scalar := func(tag string, value float32) string {
		return string(binary.LittleEndian.AppendUint32(fmt.Appendf(nil, "\x0a%c%s\x15", len(tag), tag), math.Float32bits(value)))
	}
	for part, want := range map[string]int{
		"\x1a\x0dbrain.Event:2":                           1,
		scalar("Monitoring/GPU0/utilization", 50):         3,
		scalar("Monitoring/GPU0/MB left", 59*1024):        3,
		scalar("Monitoring/GPU0/memory utilization", 25):  3,
		scalar("Monitoring/GPU2.1/memory utilization", 0): 3,
		scalar("Queue/waiting", 7):                        3,
		"Monitoring/GPU1/":                                0,
	} {
		if got := bytes.Count(data, []byte(part)); got != want {
			t.Errorf("%q is there %d times, want %d", part, got, want)
		}
	}
	if _, err := TensorBoard(filepath.Join(files[0], "x"), time.Minute, sample, nil); err == nil {
		t.Error("a directory inside a file was accepted")
	}
}

func TestABoardThatCannotBeWrittenWarnsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		warnings := make(chan string, 100)
		b, err := TensorBoard(t.TempDir(), time.Minute, sample, func(s string) { warnings <- s })
		if err != nil {
			t.Fatal(err)
		}
		defer b.Close()
		b.(*eventFile).file.Close()
		time.Sleep(time.Hour)
		if len(warnings) != 1 {
			t.Errorf("%d warnings", len(warnings))
		}
	})
}
