// A stand-in for libnvidia-ml.so.1. Every call reads the machine that
// the test describes under $TESTGPU_DIR, so a test can change it while a program runs.
// Functions not written here answer NOT_SUPPORTED (build.go generates those).
// Built with -DOLD_DRIVER it lacks the symbols that came after driver 470, and all others that must be looked up first.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include "state.h"

#define MIB (1024ULL * 1024)
#define MAX_PROCS 256

// A handle holds the GPU index plus one, and above it the MIG slice plus one.
static nvmlDevice_t handle(int gpu, int slice) {
  uintptr_t bits = (gpu + 1) | (slice + 1) << 8;
  nvmlDevice_t d;
  memcpy(&d, &bits, sizeof d);
  return d;
}
static uintptr_t bits_of(nvmlDevice_t d) { uintptr_t b; memcpy(&b, &d, sizeof b); return b; }
static int index_of(nvmlDevice_t d) { return (bits_of(d) & 0xff) - 1; }
static int slice_of(nvmlDevice_t d) { return (int)(bits_of(d) >> 8) - 1; }

static nvmlReturn_t open_gpu(nvmlDevice_t d, struct gpu *g) {
  for (;;) {
    if (!read_gpu(index_of(d), g)) return NVML_ERROR_INVALID_ARGUMENT;
    if (!g->hang) return g->lost ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
    usleep(50000);
  }
}
#define OPEN(d) struct gpu g; { nvmlReturn_t r = open_gpu(d, &g); if (r) return r; }

static int gpu_count(void) { struct gpu g; int n = 0; while (read_gpu(n, &g)) n++; return n; }

static int exists(const char *name) { return !access(state_path("%s", name), F_OK); }

static nvmlReturn_t note_session(char mark) {
  int fd = open(state_path("sessions"), O_WRONLY | O_APPEND | O_CLOEXEC), written = write(fd, &mark, 1);
  close(fd);
  return written == 1 || fd < 0 ? NVML_SUCCESS : NVML_ERROR_UNKNOWN;
}

nvmlReturn_t nvmlInit_v2(void) { return exists("driver-mismatch") ? NVML_ERROR_LIB_RM_VERSION_MISMATCH : note_session('+'); }
nvmlReturn_t nvmlInit(void) { return nvmlInit_v2(); }
nvmlReturn_t nvmlInitWithFlags(unsigned int flags) { return nvmlInit_v2(); }
nvmlReturn_t nvmlShutdown(void) { return note_session('-'); }

const char *nvmlErrorString(nvmlReturn_t r) {
  switch (r) {
  case NVML_SUCCESS: return "Success";
  case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
  case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
  case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
  default: return "Unknown Error";
  }
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *s, unsigned int n) { snprintf(s, n, "550.54.15"); return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetNVMLVersion(char *s, unsigned int n) { snprintf(s, n, "12.550.54.15"); return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *v) { *v = 12040; return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *v) { *v = 12040; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned int *n) { *n = gpu_count(); return exists("driver-mismatch") ? NVML_ERROR_UNKNOWN : NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned int i, nvmlDevice_t *d) {
  struct gpu g;
  if (!read_gpu(i, &g)) return NVML_ERROR_INVALID_ARGUMENT;
  if (g.lost) return NVML_ERROR_UNKNOWN;
  *d = handle(i, -1);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *d) {
  int gpu, slice = -1;
  if (sscanf(uuid, "GPU-%8x", &gpu) != 1 && sscanf(uuid, "MIG-%8x-%4x", &gpu, &slice) != 2) return NVML_ERROR_NOT_FOUND;
  *d = handle(gpu, slice);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t d, char *s, unsigned int n) {
  OPEN(d);
  int slice = slice_of(d);
  snprintf(s, n, "%s-%08x-%04x-4000-8000-%s", slice < 0 ? "GPU" : "MIG", index_of(d), slice < 0 ? 0 : slice, g.serial);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t d, char *s, unsigned int n) { OPEN(d); snprintf(s, n, "%s", g.name); return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t d, unsigned int *i) { OPEN(d); *i = index_of(d); return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t d, unsigned int *i) { return nvmlDeviceGetIndex(d, i); }

static void fill_pci(int gpu, nvmlPciInfo_t *p) {
  memset(p, 0, sizeof *p);
  p->bus = 0x10 + gpu;
  snprintf(p->busId, sizeof p->busId, "00000000:%02X:00.0", p->bus);
  snprintf(p->busIdLegacy, sizeof p->busIdLegacy, "0000:%02X:00.0", p->bus & 0xff);
}
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t d, nvmlPciInfo_t *p) { OPEN(d); fill_pci(index_of(d), p); return NVML_SUCCESS; }

static nvmlReturn_t memory(nvmlDevice_t d, nvmlMemory_v2_t *m) {
  OPEN(d);
  if (g.slow_ms) usleep(g.slow_ms * 1000);
  if (g.no_memory) return NVML_ERROR_NOT_SUPPORTED;
  int sliced = slice_of(d) >= 0;
  m->total = (sliced ? g.total / g.mig : g.total) * MIB;
  m->reserved = sliced ? 0 : g.reserved * MIB;
  m->used = sliced ? 13 * MIB : used_mib(index_of(d), &g) * MIB;
  m->free = m->total - m->reserved - m->used;
  return NVML_SUCCESS;
}

// The first version counts what the driver reserves as used.
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t d, nvmlMemory_t *out) {
  nvmlMemory_v2_t m;
  nvmlReturn_t r = memory(d, &m);
  if (!r) *out = (nvmlMemory_t){.total = m.total, .free = m.free, .used = m.used + m.reserved};
  return r;
}

// The real figure is an average over up to a second, so it outlasts the work.
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t d, nvmlUtilization_t *u) {
  OPEN(d);
  if (g.no_util || g.mig) return NVML_ERROR_NOT_SUPPORTED;
  struct proc procs[MAX_PROCS];
  int n = read_procs(index_of(d), procs, MAX_PROCS), load = g.util;
  for (int i = 0; i < n; i++) load += procs[i].util;
  struct stat st;
  if (!stat(state_path("ended%d", index_of(d)), &st) && now() - st.st_mtim.tv_sec - st.st_mtim.tv_nsec / 1e9 < 1) load += 90;
  u->gpu = load > 100 ? 100 : load;
  u->memory = u->gpu / 2;
  return NVML_SUCCESS;
}

static nvmlReturn_t processes(nvmlDevice_t d, char kind, unsigned int *count, nvmlProcessInfo_v2_t *out) {
  OPEN(d);
  struct proc procs[MAX_PROCS];
  int all = g.no_procs || slice_of(d) >= 0 ? 0 : read_procs(index_of(d), procs, MAX_PROCS);
  unsigned int n = 0, room = *count;
  for (int i = 0; i < all; i++) {
    if (procs[i].kind != kind && !(procs[i].kind == 'B' && kind != 'M')) continue;
    size_t size = exists("wide-records") ? 32 : sizeof *out; // as drivers 535.43 to 535.86 write them
    if (n < room)
      *(nvmlProcessInfo_v2_t *)memset((char *)out + n * size, 0, size) = (nvmlProcessInfo_v2_t){procs[i].pid + (g.host_pids ? 5000000 : 0), g.no_memory || g.windows ? (unsigned long long)-1 : procs[i].mib * MIB, -1, -1};
    n++;
  }
  *count = n;
  return n > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}
#define PROCESS_LISTS(v) \
  nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_##v(nvmlDevice_t d, unsigned int *n, nvmlProcessInfo_v2_t *p) { return processes(d, 'C', n, p); } \
  nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_##v(nvmlDevice_t d, unsigned int *n, nvmlProcessInfo_v2_t *p) { return processes(d, 'G', n, p); } \
  nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_##v(nvmlDevice_t d, unsigned int *n, nvmlProcessInfo_v2_t *p) { return processes(d, 'M', n, p); }
PROCESS_LISTS(v2)

#ifndef OLD_DRIVER
PROCESS_LISTS(v3)
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t d, nvmlMemory_v2_t *m) { return memory(d, m); }

// The call succeeds as a whole even if it does not know a field, whose value then means nothing.
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t d, int n, nvmlFieldValue_t *fields) {
  OPEN(d);
  for (nvmlFieldValue_t *f = fields; f < fields + n; f++) {
    f->nvmlReturn = f->fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION && g.recovery >= 0 ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
    f->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
    f->value.uiVal = g.recovery;
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNumaNodeId(nvmlDevice_t d, unsigned int *node) {
  OPEN(d);
  *node = 1;
  return g.numa_node ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetDriverModel_v2(nvmlDevice_t d, nvmlDriverModel_t *current, nvmlDriverModel_t *pending) {
  OPEN(d);
  *current = *pending = NVML_DRIVER_WDDM;
  return g.windows ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}
nvmlReturn_t nvmlDeviceGetDriverModel(nvmlDevice_t d, nvmlDriverModel_t *current, nvmlDriverModel_t *pending) {
  return nvmlDeviceGetDriverModel_v2(d, current, pending);
}
#endif

nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t d, nvmlComputeMode_t *m) { OPEN(d); *m = g.compute_mode; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetPersistenceMode(nvmlDevice_t d, nvmlEnableState_t *m) { OPEN(d); *m = NVML_FEATURE_ENABLED; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t d, nvmlTemperatureSensors_t s, unsigned int *t) { OPEN(d); *t = 41; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t d, unsigned int *mw) { OPEN(d); *mw = 61000; return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t d, unsigned int *current, unsigned int *pending) {
  OPEN(d);
  if (!g.mig) return NVML_ERROR_NOT_SUPPORTED;
  *current = *pending = NVML_DEVICE_MIG_ENABLE;
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t d, unsigned int *n) { OPEN(d); *n = g.mig ? 7 : 0; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t d, unsigned int *is) { *is = slice_of(d) >= 0; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t d, unsigned int i, nvmlDevice_t *mig) {
  OPEN(d);
  if ((int)i >= g.mig) return NVML_ERROR_NOT_FOUND;
  *mig = handle(index_of(d), i);
  return NVML_SUCCESS;
}

// Four GPUs share a CPU socket; "bridge" names the one GPU reached over NVLink.
nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t a, nvmlDevice_t b, nvmlGpuTopologyLevel_t *level) {
  *level = index_of(a) / 4 == index_of(b) / 4 ? NVML_TOPOLOGY_NODE : NVML_TOPOLOGY_SYSTEM;
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t d, unsigned int link, nvmlEnableState_t *on) {
  OPEN(d);
  if (g.bridge < 0) return NVML_ERROR_NOT_SUPPORTED;
  if (link >= 4) return NVML_ERROR_INVALID_ARGUMENT;
  *on = NVML_FEATURE_ENABLED;
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t d, unsigned int link, nvmlPciInfo_t *p) {
  OPEN(d);
  if (g.bridge < 0) return NVML_ERROR_NOT_SUPPORTED;
  fill_pci(g.bridge, p);
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t a, nvmlDevice_t b, nvmlGpuP2PCapsIndex_t what, nvmlGpuP2PStatus_t *status) {
  OPEN(a);
  *status = what != NVML_P2P_CAPS_INDEX_NVLINK || g.bridge == index_of(b) ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_NOT_SUPPORTED;
  return NVML_SUCCESS;
}
