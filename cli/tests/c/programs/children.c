/* The ways of making a child, each of which then calls a function that has sleds. */

#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

TRACED void in_parent(void) { WORK(); }

TRACED int in_child(void *unused) {
    (void)unused;
    WORK();
    return 0;
}

UNTRACED static void await_child(void) {
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}

/* The thread has no ring yet, and the child shares its memory. */
UNTRACED static void *vfork_and_exec(void *unused) {
    if (vfork() == 0) {
        in_child(unused);
        execl("/bin/true", "true", (char *)NULL);
        _exit(1);
    }
    await_child();
    return NULL;
}

UNTRACED static void with_vfork(void) {
    pthread_t thread;
    in_parent();
    CHECK(pthread_create(&thread, NULL, vfork_and_exec, NULL) == 0 && pthread_join(thread, NULL) == 0);
    in_parent();
}

/* Only the child's first thread ends when its function returns. */
UNTRACED static void with_clone(void) {
    static char stack[1 << 20];
    in_parent();
    alarm(20);
    CHECK(clone(in_child, stack + sizeof stack, SIGCHLD, NULL) > 0);
    await_child();
    in_parent();
}

static int marks_in_handler;

TRACED static void early_handler(void) {
    if (marks_in_handler) flightline_mark("forked");
}

/* Before the runtime has registered its own. */
UNTRACED static void register_early(void) { pthread_atfork(NULL, NULL, early_handler); }
__attribute__((section(".preinit_array"), used)) static void (*const early)(void) = register_early;

UNTRACED static void with_fork(void) {
    in_parent();
    if (fork() == 0) exit(in_child(NULL));
    await_child();
    in_parent();
}

UNTRACED static void with_fork_and_mark(void) {
    marks_in_handler = 1;
    with_fork();
}

/* This flag changes nothing, but like CLONE_NEWUSER it is refused to a process with several threads. */
UNTRACED static void with_unshare(void) {
    in_parent();
    if (fork() == 0) {
        in_child(NULL);
        CHECK(unshare(-1 & ~(CLONE_NEWUSER | CLONE_VM | CLONE_THREAD | CLONE_SIGHAND)) != 0 && flightline_is_enabled());
        _exit(unshare(CLONE_VM));
    }
    await_child();
    in_parent();
}

UNTRACED int main(int argc, char **argv) {
    SCENARIO(with_vfork);
    SCENARIO(with_clone);
    SCENARIO(with_fork);
    SCENARIO(with_fork_and_mark);
    SCENARIO(with_unshare);
    return 2;
}
