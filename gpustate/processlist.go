package gpustate

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

static void *find(const char *name) { return dlsym(RTLD_DEFAULT, name); }

static int list(void *function, uintptr_t device, unsigned *count, void *records) {
	return ((int (*)(uintptr_t, unsigned *, void *))function)(device, count, records);
}
*/
import "C"

import (
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpuqueue/internal/gpurule"
)

// The sizes of a process record. Each starts with a 32-bit id, and has a 64-bit size at byte 8.
const (
	recordV1   = 16
	recordV2   = 24
	recordWide = 32 // what drivers 535.43 to 535.86 write in place of recordV2
)

// A processList is one of NVML's three lists of processes. It is called
// directly, because wide records would overrun the buffer that go-nvml passes.
type processList struct {
	function unsafe.Pointer // nil if the driver has no such list
	record   int
}

// findList finds the newest version of a list among the symbols of the library that go-nvml has loaded.
func findList(kind string) processList {
	for _, version := range []string{"_v3", "_v2", ""} {
		name := C.CString("nvmlDeviceGet" + kind + "RunningProcesses" + version)
		function := C.find(name)
		C.free(unsafe.Pointer(name))
		if version == "" {
			return processList{function, recordV1}
		}
		if function != nil {
			return processList{function, recordV2}
		}
	}
	return processList{}
}

// read lists the processes on a device, with more room each time that the driver asks for it.
//
// The C function needs the driver's own handle for the device. go-nvml keeps that
// in the field Handle of a private struct and has no method that returns it, so it
// is read by reflection. The compiler cannot check this: if a release of go-nvml
// renames the field, this panics, as does every test that reads the stand-in driver.
func (l processList) read(dev nvml.Device) ([]process, nvml.Return) {
	if l.function == nil {
		return nil, nvml.ERROR_FUNCTION_NOT_FOUND
	}
	handle := C.uintptr_t(reflect.ValueOf(dev).FieldByName("Handle").Pointer())
	for room := 16; room <= 1<<16; room *= 4 {
		records := make([]byte, room*recordWide)
		count := C.uint(room)
		switch ret := nvml.Return(C.list(l.function, handle, &count, unsafe.Pointer(&records[0]))); ret {
		case nvml.SUCCESS:
			return decodeProcesses(records, min(int(count), room), l.record), nvml.SUCCESS
		case nvml.ERROR_INSUFFICIENT_SIZE:
		default:
			return nil, ret
		}
	}
	return nil, nvml.ERROR_INSUFFICIENT_SIZE
}

// decodeProcesses reads records of the promised size, or wide ones. No driver says
// which it writes. But wide records that are read at the promised size give ids
// that no process can have, and they are then read again as wide.
func decodeProcesses(records []byte, count, promised int) []process {
	decode := func(size int) (all []process, possible bool) {
		possible = true
		for i := range count {
			pid := binary.NativeEndian.Uint32(records[i*size:])
			memory := int64(binary.NativeEndian.Uint64(records[i*size+8:])) // all ones, for unknown, becomes -1
			all = append(all, process{Process: Process{PID: int(pid), Memory: memory}})
			possible = possible && pid != 0 && pid <= math.MaxInt32
		}
		return all, possible
	}
	all, possible := decode(promised)
	if !possible {
		if wide, possible := decode(recordWide); possible {
			return wide
		}
	}
	return all
}

// merge adds a list to those before it. A process may be in several. One that
// computes and renders is a desktop's while it is small, and else a trainer.
func merge(all, found []process, graphics bool) []process {
	before := len(all)
	for _, p := range found {
		p.Graphics = graphics
		if i := slices.IndexFunc(all[:before], func(q process) bool { return q.PID == p.PID && p.PID != 0 }); i >= 0 {
			all[i].Memory = max(all[i].Memory, p.Memory)
			all[i].Graphics = graphics && all[i].Memory < gpurule.LargeMemory
		} else {
			all = append(all, p)
		}
	}
	return all
}
