/* Preloaded, it stands for a busy machine, on which the thread that LATE_THREAD names gets a core 200 ms late. */

#define _GNU_SOURCE
#include <linux/prctl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int prctl(int option, const char *second, long third, long fourth, long fifth) {
  if (option == PR_SET_NAME && strcmp(second, getenv("LATE_THREAD")) == 0) {
    usleep(200000);
  }
  return (int)syscall(SYS_prctl, option, second, third, fourth, fifth);
}
