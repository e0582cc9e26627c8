package gpustate

import (
	"encoding/binary"
	"math"
	"regexp"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// This file has what only some drivers tell, and the cards whose figures mean something else than they do on most.

// These are newer than go-nvml's copy of NVIDIA's header. go.mod says why that is kept back.
const (
	recoveryBusReset     = 6
	recoverySystemReboot = 7
)

var recoveryActions = map[nvml.DeviceGpuRecoveryAction]string{
	nvml.GPU_RECOVERY_ACTION_GPU_RESET:       "a reset",
	nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET: "a reset",
	recoveryBusReset:                         "a reset of its bus",
	nvml.GPU_RECOVERY_ACTION_NODE_REBOOT:     "a reboot",
	recoverySystemReboot:                     "a reboot",
}

// recovery says what the driver asks for before a card takes work again, or "".
// A driver may lack the function, or have it and refuse this one field.
func (d *nvmlDriver) recovery(dev nvml.Device) string {
	if !d.hasFields {
		return ""
	}
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	if dev.GetFieldValues(fields) != nvml.SUCCESS || nvml.Return(fields[0].NvmlReturn) != nvml.SUCCESS {
		return ""
	}

	action := nvml.DeviceGpuRecoveryAction(binary.NativeEndian.Uint32(fields[0].Value[:]))
	if action == nvml.GPU_RECOVERY_ACTION_NONE {
		return ""
	}
	if words, known := recoveryActions[action]; known {
		return words
	}
	return "recovery"
}

// underWindows reports whether Windows manages the card, as under WSL2.
func (d *nvmlDriver) underWindows(dev nvml.Device) bool {
	if !d.hasDriverModel {
		return false
	}
	model, _, ret := dev.GetDriverModel()
	return ret == nvml.SUCCESS && model == nvml.DRIVER_WDDM
}

// graceModel names the cards that are NUMA nodes, for a driver that does not say.
var graceModel = regexp.MustCompile(`\bG[HB]\d00\b`)

// isNUMANode reports whether Linux manages the card's memory. It then fills that with its page cache, and gives way to any task.
func (d *nvmlDriver) isNUMANode(dev nvml.Device, name string) bool {
	if d.hasNUMA {
		if node, ret := dev.GetNumaNodeId(); ret == nvml.SUCCESS {
			return node < math.MaxInt32
		}
	}
	return graceModel.MatchString(name)
}

// withoutIdleMPS drops an MPS server that holds next to nothing. It is how tasks reach
// the card, even one in exclusive mode, and its clients are listed by themselves.
func withoutIdleMPS(processes []process) []process {
	return slices.DeleteFunc(processes, func(p process) bool {
		return p.Memory >= 0 && p.Memory < smallMemory && isMPSServer(p.PID)
	})
}
