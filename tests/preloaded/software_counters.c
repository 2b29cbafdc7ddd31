/* Preloaded, it has the kernel count page faults in place of each hardware counter, which few test machines have. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>

long syscall(long number, long a, long b, long c, long d, long e, long f) {
  static long (*real)(long, ...);
  if (!real) real = dlsym(RTLD_NEXT, "syscall");
  struct perf_event_attr *event = (struct perf_event_attr *)a;
  if (number == SYS_perf_event_open && event->type == PERF_TYPE_HARDWARE) {
    event->type = PERF_TYPE_SOFTWARE;
    event->config = PERF_COUNT_SW_PAGE_FAULTS;
    /* As on a hybrid CPU: the event counts only while its thread is on one core. */
    if (getenv("COUNTING_CORE")) c = atoi(getenv("COUNTING_CORE"));
  }
  return real(number, a, b, c, d, e, f);
}
