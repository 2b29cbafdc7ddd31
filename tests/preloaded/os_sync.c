// macOS's calls for sleeping on a word, made of Linux's. They check their arguments, and are counted.
#include <linux/futex.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static _Atomic long waits, wakes;

int os_sync_wait_on_address_with_timeout(void *word, uint64_t value, size_t size, uint32_t flags, uint32_t clock, uint64_t ns) {
    if (size != 4 || flags != 0 || clock != 32) abort();
    waits++;
    struct timespec timeout = {ns / 1000000000, ns % 1000000000};
    return syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, (uint32_t)value, &timeout);
}

int os_sync_wake_by_address_all(void *word, size_t size, uint32_t flags) {
    if (size != 4 || flags != 0) abort();
    wakes++;
    return syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

__attribute__((destructor)) static void report(void) { printf("waits=%ld wakes=%ld\n", waits, wakes); }
