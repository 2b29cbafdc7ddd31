/* Preloaded, it stands for a preemption of the writer at its next mapping. */

#define _GNU_SOURCE
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The program sets it to 1, waits until it is 2, and clears it to let the writer go on. */
atomic_int hold_writer;

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
  char name[16] = "";
  int asked = 1;
  prctl(PR_GET_NAME, name);
  if (strcmp(name, "flightline") == 0 && atomic_compare_exchange_strong(&hold_writer, &asked, 2)) {
    while (hold_writer == 2) {
      usleep(100);
    }
  }
  return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}
