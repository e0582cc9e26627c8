package metrics

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/bits"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"gpuqueue/dispatch"
	"gpuqueue/internal/text"
)

// TensorBoard writes a new event file in dir: a sample at once, and then
// one for each interval. warn hears when the file cannot be written.
func TensorBoard(dir string, every time.Duration, sample func() Sample, warn func(string)) (io.Closer, error) {
	if every <= 0 {
		return nil, fmt.Errorf("--tensorboard: cannot sample every %v; give a longer interval", every)
	}
	f := &eventFile{stop: make(chan struct{}), stopped: make(chan error, 1)}
	if err := f.create(dir, time.Now()); err != nil {
		return nil, fmt.Errorf("--tensorboard: %w; choose a directory that you can write", err)
	}
	go f.run(every, sample, warn)
	return f, nil
}

type eventFile struct {
	file    *os.File
	size    int64 // of the whole records
	stop    chan struct{}
	stopped chan error // gets the outcome of closing the file
	close   sync.Once
}

func (f *eventFile) create(dir string, now time.Time) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	name := fmt.Sprintf("events.out.tfevents.%d.%s.%d.0", now.Unix(), host, os.Getpid())
	f.file, err = os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if err = f.write(appendBytes(event(now), 3, []byte("brain.Event:2"))); err != nil {
		f.file.Close()
	}
	return err
}

func (f *eventFile) run(every time.Duration, sample func() Sample, warn func(string)) {
	defer func() { f.stopped <- f.file.Close() }()
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	failing := false
	for {
		s := sample()
		err := f.write(summary(time.Now(), s))
		if err != nil && !failing {
			warn(fmt.Sprintf("--tensorboard: %v; samples are lost until it can be written", err))
		}
		failing = err != nil
		select {
		case <-ticker.C:
		case <-f.stop:
			return
		}
	}
}

// write appends a record. TensorBoard reads nothing past a torn one, so the next goes over it.
func (f *eventFile) write(payload []byte) error {
	record := binary.LittleEndian.AppendUint64(nil, uint64(len(payload)))
	record = binary.LittleEndian.AppendUint32(record, maskedCRC(record))
	record = binary.LittleEndian.AppendUint32(append(record, payload...), maskedCRC(payload))
	if _, err := f.file.WriteAt(record, f.size); err != nil {
		return err
	}
	f.size += int64(len(record))
	return nil
}

// Close waits for a sample that is being taken, but not for a driver or a mount that hangs.
func (f *eventFile) Close() (err error) {
	f.close.Do(func() {
		close(f.stop)
		select {
		case err = <-f.stopped:
		case <-time.After(2 * time.Second):
		}
	})
	return err
}

func maskedCRC(data []byte) uint32 {
	return bits.RotateLeft32(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)), -15) + 0xa282ead8
}

// event starts an Event message with its wall time and step. The step is the Unix time:
// one that began at 0 for each runner would make TensorBoard fold a restart over the past.
func event(now time.Time) []byte {
	e := protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), math.Float64bits(float64(now.UnixMicro())/1e6))
	return protowire.AppendVarint(protowire.AppendTag(e, 2, protowire.VarintType), uint64(now.Unix()))
}

// summary is the Event for a sample. The GPUs' tags are those that gpuutils' users chart.
func summary(now time.Time, s Sample) []byte {
	var values []byte
	scalar := func(tag string, value float64) {
		v := protowire.AppendTag(appendBytes(nil, 1, []byte(tag)), 2, protowire.Fixed32Type)
		values = appendBytes(values, 1, protowire.AppendFixed32(v, math.Float32bits(float32(value))))
	}
	for i, name := range names(s.GPUs) {
		g := s.GPUs[i]
		prefix := "Monitoring/GPU" + name
		if hasLoad(g) {
			scalar(prefix+"/utilization", 100*g.Load)
		}
		if hasMemory(g) {
			scalar(prefix+"/MB left", float64(free(g)/text.MiB))
			scalar(prefix+"/memory utilization", 100*float64(g.Used)/float64(g.Total))
		}
	}
	for _, state := range []dispatch.State{dispatch.Waiting, dispatch.Running, dispatch.Done, dispatch.Failed} {
		scalar("Queue/"+string(state), float64(s.Counts[state]))
	}
	return appendBytes(event(now), 5, values)
}

func appendBytes(message []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), value)
}
