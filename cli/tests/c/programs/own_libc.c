/* A program that replaces functions of libc's which the runtime and its threads call. */

#define _GNU_SOURCE
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

TRACED void *memcpy(void *to, const void *from, size_t size) {
    for (size_t at = 0; at < size; at++) ((volatile char *)to)[at] = ((const char *)from)[at];
    return to;
}

TRACED ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    return syscall(SYS_pwrite64, file, bytes, size, offset);
}

TRACED void work(void) { WORK(); }

UNTRACED int main(void) {
    alarm(20);
    pid_t child = fork();
    work();
    CHECK(child == 0 || wait(NULL) == child);
}
