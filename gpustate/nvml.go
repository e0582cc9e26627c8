package gpustate

import (
	"errors"
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const untoldReserve = 1 << 30 // the most that a driver is taken to reserve when it does not say

var errNoDriver = errors.New("no NVIDIA driver: libnvidia-ml.so.1 cannot be loaded; check nvidia-smi and LD_LIBRARY_PATH")

// loading guards go-nvml's process-wide state, which it reads without a lock.
var loading sync.Mutex

// nvmlDriver is one NVML session. Calling a function that the driver lacks ends
// the process, so all that some driver lacks are looked up first.
type nvmlDriver struct {
	version string // empty while closed

	hasMemoryV2, hasMIG, hasP2P, hasTopology bool
	hasFields, hasNUMA, hasDriverModel       bool
	compute, graphics, mps                   processList
}

func (d *nvmlDriver) open() (string, error) {
	if d.version != "" {
		return d.version, nil
	}
	loading.Lock()
	defer loading.Unlock()
	switch ret := nvml.Init(); ret {
	case nvml.SUCCESS:
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return "", errNoDriver
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		return "", errors.New("the NVIDIA driver and its library are a version mismatch, as after an upgrade; reboot or reload the driver, and restart gpuqueue")
	default:
		return "", fmt.Errorf("the NVIDIA driver does not start: %w; check nvidia-smi", failure(ret))
	}
	has := func(name string) bool { return nvml.Extensions().LookupSymbol("nvmlDeviceGet"+name) == nil }
	d.hasMemoryV2 = has("MemoryInfo_v2")
	d.hasMIG = has("MigMode") && has("MaxMigDeviceCount") && has("MigDeviceHandleByIndex")
	d.hasP2P = has("P2PStatus")
	d.hasTopology = has("TopologyCommonAncestor")
	d.hasFields = has("FieldValues")
	d.hasNUMA = has("NumaNodeId")
	d.hasDriverModel = has("DriverModel")
	d.compute = findList("Compute")
	d.graphics = findList("Graphics")
	d.mps = findList("MPSCompute")
	d.version, _ = nvml.SystemGetDriverVersion()
	if d.version == "" {
		d.version = "unknown"
	}
	return d.version, nil
}

func (d *nvmlDriver) close() {
	if d.version == "" {
		return
	}
	loading.Lock()
	defer loading.Unlock()
	_ = nvml.Shutdown() // nothing can be done about a session that will not end
	d.version = ""
}

// failure takes a code's text now, while the library that has it is loaded.
func failure(ret nvml.Return) error { return errors.New(ret.Error()) }

// unsupported reports whether the card has no such figure, as against one that could not be read.
func unsupported(ret nvml.Return) bool {
	return ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_FUNCTION_NOT_FOUND
}

func (d *nvmlDriver) count() (int, error) {
	n, ret := nvml.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return 0, fmt.Errorf("the NVIDIA driver cannot count its GPUs: %w; check nvidia-smi", failure(ret))
	}
	return n, nil
}

func (d *nvmlDriver) read(index int, known *card) card {
	if known != nil && !known.mig {
		if r, ok := d.stillEmpty(known.handle.(nvml.Device), known.gpus[0]); ok {
			return card{handle: known.handle, uuid: known.uuid, gpus: []reading{r}}
		}
	}
	c, ret := d.readCard(index)
	if ret != nvml.SUCCESS {
		return card{err: failure(ret)}
	}
	return c
}

// stillEmpty is the short way to read a card that holds next to no memory:
// neither its load nor any process on it could then count as work.
func (d *nvmlDriver) stillEmpty(dev nvml.Device, r reading) (reading, bool) {
	if mode, ret := dev.GetComputeMode(); ret != nvml.SUCCESS || mode != nvml.COMPUTEMODE_DEFAULT {
		return r, false
	}
	if r.inUse {
		r.load = min(r.load, 0)
	}
	r.exclusive = false
	r.forbids = ""
	r.recovery = d.recovery(dev)
	r.processes = nil
	ret := d.readMemory(dev, &r)
	return r, ret == nvml.SUCCESS && !r.inUse
}

func (d *nvmlDriver) readCard(index int) (card, nvml.Return) {
	dev, ret := nvml.DeviceGetHandleByIndex(index)
	if ret != nvml.SUCCESS {
		return card{}, ret
	}
	c := card{handle: dev}
	whole := reading{load: -1}
	if ret := identify(dev, &whole); ret != nvml.SUCCESS {
		return c, ret
	}
	c.uuid = whole.uuid
	whole.recovery = d.recovery(dev)
	whole.underWindows = d.underWindows(dev)
	whole.numaNode = d.isNUMANode(dev, whole.name)
	mode, ret := dev.GetComputeMode()
	if ret != nvml.SUCCESS && !unsupported(ret) {
		return c, ret
	}
	if mode == nvml.COMPUTEMODE_PROHIBITED {
		whole.forbids = "closed to work by its compute mode"
	}
	whole.exclusive = mode == nvml.COMPUTEMODE_EXCLUSIVE_PROCESS || mode == nvml.COMPUTEMODE_EXCLUSIVE_THREAD
	if d.hasMIG {
		current, _, ret := dev.GetMigMode()
		if ret != nvml.SUCCESS && !unsupported(ret) {
			return c, ret
		}
		c.mig = current == nvml.DEVICE_MIG_ENABLE
		if c.mig {
			c.gpus, ret = d.readSlices(dev, whole)
			return c, ret
		}
	}
	switch rates, ret := dev.GetUtilizationRates(); {
	case ret == nvml.SUCCESS:
		whole.load = float64(min(rates.Gpu, 100)) / 100
	case !unsupported(ret):
		return c, ret
	}
	ret = d.readUse(dev, &whole)
	c.gpus = []reading{whole}
	return c, ret
}

func identify(dev nvml.Device, r *reading) (ret nvml.Return) {
	if name, ret := dev.GetName(); ret == nvml.SUCCESS {
		r.name = name
	}
	r.uuid, ret = dev.GetUUID()
	return ret
}

func (d *nvmlDriver) readSlices(dev nvml.Device, whole reading) ([]reading, nvml.Return) {
	most, ret := dev.GetMaxMigDeviceCount()
	if ret != nvml.SUCCESS {
		return nil, ret
	}
	var all []reading
	for i := range most {
		slice, ret := dev.GetMigDeviceHandleByIndex(i)
		if ret == nvml.ERROR_NOT_FOUND {
			continue
		}
		r := whole
		r.slice = true
		if ret == nvml.SUCCESS {
			ret = identify(slice, &r)
		}
		if ret == nvml.SUCCESS {
			ret = d.readUse(slice, &r)
		}
		if ret != nvml.SUCCESS {
			return nil, ret
		}
		all = append(all, r)
	}
	if all == nil {
		whole.forbids = "in MIG mode with no slices"
		all = []reading{whole}
	}
	return all, nvml.SUCCESS
}

// readUse fills in memory and processes.
func (d *nvmlDriver) readUse(dev nvml.Device, r *reading) nvml.Return {
	if ret := d.readMemory(dev, r); ret != nvml.SUCCESS && !unsupported(ret) {
		return ret
	}
	for i, list := range []processList{d.compute, d.mps, d.graphics} {
		found, ret := list.read(dev)
		// A slice may keep its list from a plain user; its memory still tells.
		if hidden := r.slice && r.total > 0 && ret == nvml.ERROR_NO_PERMISSION; ret != nvml.SUCCESS && !unsupported(ret) && !hidden {
			return ret
		}
		r.processes = merge(r.processes, found, i == 2)
	}
	r.processes = withoutIdleMPS(r.processes)
	var listed int64
	for i := range r.processes {
		r.processes[i].trace()
		listed += max(r.processes[i].Memory, 0)
	}
	if r.total == 0 || r.guessed {
		r.used = max(r.used, listed)
	}
	if r.numaNode {
		r.used = listed
	}
	return nvml.SUCCESS
}

func (d *nvmlDriver) readMemory(dev nvml.Device, r *reading) nvml.Return {
	if d.hasMemoryV2 {
		if m, ret := dev.GetMemoryInfo_v2(); ret == nvml.SUCCESS {
			r.total = int64(m.Total)
			r.usable = int64(m.Total - m.Reserved)
			r.used = int64(m.Used)
			r.guessed = false
			r.inUse = r.used >= smallMemory
			return nvml.SUCCESS
		}
	}
	m, ret := dev.GetMemoryInfo()
	r.inUse = ret != nvml.SUCCESS || m.Used >= smallMemory
	if ret == nvml.SUCCESS {
		reserve := min(m.Used, untoldReserve)
		r.total = int64(m.Total)
		r.usable = int64(m.Total - reserve)
		r.used = int64(m.Used - reserve)
		r.guessed = true
	}
	return ret
}

func (d *nvmlDriver) distance(a, b card) int {
	from := a.handle.(nvml.Device)
	to := b.handle.(nvml.Device)
	if d.hasP2P {
		if status, ret := from.GetP2PStatus(to, nvml.P2P_CAPS_INDEX_NVLINK); ret == nvml.SUCCESS && status == nvml.P2P_STATUS_OK {
			return 0
		}
	}
	if d.hasTopology {
		if level, ret := from.GetTopologyCommonAncestor(to); ret == nvml.SUCCESS {
			return max(int(level), 1)
		}
	}
	return farthest
}
