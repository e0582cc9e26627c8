package gpustate

import (
	"errors"
	"fmt"
	"os"
)

const maxGPUs = 256 // more than any one machine has

// simulated is a driver for so many empty 80 GiB cards.
type simulated int

func (simulated) open() (string, error)  { return "simulated", nil }
func (n simulated) count() (int, error)  { return int(n), nil }
func (simulated) distance(_, _ card) int { return 0 }
func (simulated) close()                 {}

func (simulated) read(index int, _ *card) card {
	uuid := fmt.Sprintf("GPU-%08x-0000-0000-0000-000000000000", index)
	return card{uuid: uuid, gpus: []reading{{uuid: uuid, name: "Simulated GPU", total: 80 << 30, usable: 80 << 30}}}
}

// hasRealGPUs reports whether the machine has GPUs. A driver that hangs counts as having some.
func hasRealGPUs() bool {
	if _, err := os.Stat("/dev/nvidiactl"); err == nil {
		return true
	}
	c := ask(func() {}, func() bool {
		var d nvmlDriver
		if _, err := d.open(); err != nil {
			return !errors.Is(err, errNoDriver)
		}
		defer d.close()
		n, err := d.count()
		return n > 0 || err != nil
	})
	return !c.wait(answerWithin) || c.value
}
