package logs

import (
	"os"
	"path/filepath"
	"testing"
)

func TestHardwareErrorsAreAClosedList(t *testing.T) {
	const ecc, bus = "uncorrectable ECC error", "fallen off the bus"
	for line, want := range map[string]string{
		"RuntimeError: CUDA error: uncorrectable ECC error encountered":         ecc,
		"failed call to cuDevicePrimaryCtxRetain: CUDA_ERROR_ECC_UNCORRECTABLE": ecc,
		"CUDARuntimeError: cudaErrorECCUncorrectable":                           ecc,
		"NCCL WARN Cuda failure 214 'uncorrectable ECC error encountered'":      ecc,
		"[rank 0] Uncorrectable ECC error on device 0":                          ecc,
		"NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.":                   bus,
		"pynvml.NVMLError_GpuIsLost: GPU is lost":                               bus,
		"NVRM: Xid (PCI:0000:3b:00): 48, pid=1":                                 "Xid 48",
		"got XID error 79":                                                      "Xid 79",
		"Xid=94":                                                                "Xid 94",
		"Xid 95: Uncontained":                                                   "Xid 95",
		"NVRM: Xid (PCI:0000:48:00): 31, pid=79, MMU fault":                     "",
		"Xid 480": "",
		"txid 79": "",
		"RuntimeError: CUDA error: an illegal memory access was encountered":   "",
		"RuntimeError: CUDA error: unspecified launch failure":                 "",
		"Invalid access of peer GPU memory over nvlink or a hardware error":    "",
		"| GPU  Name  Persistence-M | Bus-Id  Disp.A | Volatile Uncorr. ECC |": "",
		"uncorrectable ECC errors: 0":                                          "",
		"Uncorrectable ECC error count: 0":                                     "",
		"health check: no uncorrectable ECC error found":                       "",
		"correctable ECC error":                                                "",
	} {
		if got := hardwareErrorIn(line); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestHowFrameworksRunOutOfMemory(t *testing.T) {
	for want, lines := range map[bool][]string{
		true: {
			"torch.OutOfMemoryError: CUDA out of memory.", "Triton Error [CUDA]: out of memory", "Cuda failure 2 'out of memory'",
			"CUDA driver error: out of memory", "cudaMalloc failed: out of memory", "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY",
			"CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
			"CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED", "RESOURCE_EXHAUSTED: Failed to allocate request for 33.00GiB",
			"OOM when allocating tensor", "Failed to CUDA calloc 6291456 bytes", "Out of memory allocating 8 bytes",
			"No available memory for the cache blocks.", "Error in memory profiling.", "is less than desired GPU memory utilization",
		},
		false: {
			"DefaultCPUAllocator: not enough memory: out of memory", "Out of memory: Killed process 42", "MemoryError",
			"RESOURCE_EXHAUSTED: quota exceeded", "an illegal memory access was encountered",
		},
	} {
		for _, line := range lines {
			if saysOutOfMemory(line) != want {
				t.Errorf("%s: want %v", line, want)
			}
		}
	}
}

func TestOnlyTheLastAttemptCounts(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	if err := os.WriteFile(log, []byte("Xid 79\nout of memory\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if HardwareError(log) == "" || !RanOutOfMemory(log) {
		t.Error("the first attempt's errors were missed")
	}
	BeginAttempt(log, 2)
	if HardwareError(log) != "" || RanOutOfMemory(log) {
		t.Error("they count for the second")
	}
}
