// The simulated machine, as files under $TESTGPU_DIR:
//   gpuN           one line of settings, written by Machine.SetGPU
//   procs/N-PID    "kind MiB utilization" of a process on GPU N; the kind is C, G, M, or B for both C and G
//   endedN         touched when work on GPU N ends
//   sessions       a + for each start of the library, a - for each shutdown
//   driver-mismatch, wide-records   faults of the driver, while the file exists
//   audit          what every gpuwork did, one line per event
#include <dirent.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct gpu {
  int total, reserved, used, util, lost, hang, no_util, no_memory, no_procs, host_pids, compute_mode, mig, bridge, slow_ms;
  int recovery, numa_node, windows;
  char serial[13], name[64];
};
struct proc { int pid, mib, util; char kind; };

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_REALTIME, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

// The result lasts until the thread's next call.
static const char *state_path(const char *format, ...) {
  static __thread char path[1024];
  int n = snprintf(path, sizeof path, "%s/", getenv("TESTGPU_DIR") ?: "/nonexistent");
  va_list args;
  va_start(args, format);
  vsnprintf(path + n, sizeof path - n, format, args);
  va_end(args);
  return path;
}

static int read_gpu(int index, struct gpu *g) {
  FILE *f = fopen(state_path("gpu%d", index), "re");
  if (!f) return 0;
  int n = fscanf(f, "%d %d %d %d %d %d %d %d %d %d %d %d %d %d %d %d %d %12s %63[^\n]", &g->total, &g->reserved, &g->used, &g->util, &g->lost, &g->hang,
                 &g->no_util, &g->no_memory, &g->no_procs, &g->host_pids, &g->compute_mode, &g->mig, &g->bridge, &g->slow_ms,
                 &g->recovery, &g->numa_node, &g->windows, g->serial, g->name);
  fclose(f);
  return n == 19;
}

// A zombie has already given its GPU memory back.
static int alive(int pid) {
  char path[64], stat[512] = "";
  snprintf(path, sizeof path, "/proc/%d/stat", pid);
  FILE *f = fopen(path, "re");
  if (!f) return 0;
  char *end = fgets(stat, sizeof stat, f) ? strrchr(stat, ')') : NULL;
  fclose(f);
  return end && end[2] != 'Z';
}

static int read_procs(int index, struct proc *out, int room) {
  DIR *dir = opendir(state_path("procs"));
  int n = 0, gpu;
  for (struct dirent *e; dir && n < room && (e = readdir(dir));) {
    struct proc *p = &out[n];
    if (sscanf(e->d_name, "%d-%d", &gpu, &p->pid) != 2 || gpu != index || !alive(p->pid)) continue;
    FILE *f = fopen(state_path("procs/%s", e->d_name), "re");
    if (!f) continue;
    n += fscanf(f, "%c %d %d", &p->kind, &p->mib, &p->util) == 3;
    fclose(f);
  }
  if (dir) closedir(dir);
  return n;
}

static int used_mib(int index, const struct gpu *g) {
  struct proc procs[256];
  int n = read_procs(index, procs, 256), used = g->used;
  for (int i = 0; i < n; i++) used += procs[i].mib;
  return used;
}
