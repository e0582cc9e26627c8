// gpuwork NAME [SECONDS [MIB [WARMUP [EXIT]]]] acts like a training script.
// For WARMUP seconds it is invisible to NVML, as a script is while it imports.
// Then it holds MIB on each GPU in CUDA_VISIBLE_DEVICES for SECONDS, or fails
// with an out-of-memory error if that does not fit, and exits with EXIT.
// SIGUSR1 cuts the SECONDS short.
#include <fcntl.h>
#include <signal.h>
#include "state.h"

static void audit(const char *event, const char *name, const char *devices) {
  int fd = open(state_path("audit"), O_WRONLY | O_APPEND | O_CREAT, 0666);
  char line[8192];
  int n = snprintf(line, sizeof line, "%s\t%.6f\t%d\t%s\t%s\n", event, now(), getpid(), devices, name);
  if (write(fd, line, n) != n) exit(70);
  close(fd);
}

static void pause_for(double seconds, const sigset_t *or_until) {
  if (seconds > 0) sigtimedwait(or_until, NULL, &(struct timespec){seconds, (seconds - (long)seconds) * 1e9});
}

int main(int argc, char **argv) {
  const char *name = argc > 1 ? argv[1] : "work", *devices = getenv("CUDA_VISIBLE_DEVICES") ?: "unset";
  double seconds = argc > 2 ? atof(argv[2]) : 0, warmup = argc > 4 ? atof(argv[4]) : 0;
  int mib = argc > 3 ? atoi(argv[3]) : 20000, gpus[64], n = 0;
  sigset_t never, finish;
  sigemptyset(&never), sigemptyset(&finish), sigaddset(&finish, SIGUSR1);
  sigprocmask(SIG_BLOCK, &finish, NULL);
  audit("start", name, devices);
  for (char *d = strtok(strdup(devices), ","); d && n < 64; d = strtok(NULL, ","))
    n += sscanf(d, "GPU-%8x", &gpus[n]) == 1 || sscanf(d, "%d", &gpus[n]) == 1;
  pause_for(warmup, &never);

  for (int i = 0; i < n; i++) {
    struct gpu g;
    if (!read_gpu(gpus[i], &g)) continue;
    if (used_mib(gpus[i], &g) + mib > g.total - g.reserved) {
      fprintf(stderr, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate %d.00 MiB.\n", mib);
      audit("oom", name, devices);
      return 1;
    }
    FILE *f = fopen(state_path("procs/%d-%d", gpus[i], getpid()), "w");
    fprintf(f, "%s %d %s", getenv("GPUWORK_KIND") ?: "C", mib, getenv("GPUWORK_UTIL") ?: "95");
    fclose(f);
  }
  printf("%s is working on %s\n", name, devices);
  fflush(stdout);
  pause_for(seconds, &finish);

  for (int i = 0; i < n; i++) {
    unlink(state_path("procs/%d-%d", gpus[i], getpid()));
    close(open(state_path("ended%d", gpus[i]), O_WRONLY | O_CREAT | O_TRUNC, 0666));
  }
  audit("end", name, devices);
  return argc > 5 ? atoi(argv[5]) : 0;
}
