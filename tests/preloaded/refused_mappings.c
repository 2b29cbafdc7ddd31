/* Preloaded, it prints at exit how often the kernel has refused a mapping. */
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic long refused;

long mmap(long a, long b, long c, long d, long e, long f) {
  long address = syscall(SYS_mmap, a, b, c, d, e, f);
  refused += address == -1;
  return address;
}

__attribute__((destructor)) static void report(void) { printf("refused=%ld\n", refused); }
