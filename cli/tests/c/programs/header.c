/* flightline.h from C, and a `main` that crashes. */

#include <errno.h>
#include <pthread.h>
#include <signal.h>

#include "support.h"

static volatile long allocations;

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

UNTRACED void *malloc(size_t size) { return allocations++, __libc_malloc(size); }

UNTRACED void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }

UNTRACED void *end_frame(void *frame) { return flightline_frame_end(frame), NULL; }

UNTRACED void mark_signal(int signal) { (void)signal, flightline_mark("signal \xff"); }

TRACED void events(void) {
    static char long_text[2000], long_noise[2000];
    memset(long_text, 'x', sizeof long_text - 1);
    memset(long_noise, 0xff, sizeof long_noise - 1);
    signal(SIGUSR1, mark_signal);
    flightline_frame frame, never_begun = {0}, handed_over;
    long allocations_before = allocations;
    errno = EDOM;

    flightline_frame_begin(&frame, "render");
    flightline_mark("caf\xc3\xa9");
    flightline_mark("a\xff" "b\xc3");
    flightline_mark(NULL);
    flightline_mark(long_text);
    flightline_mark(long_noise);
    flightline_counter("queue", -17);
    flightline_counter_double("load", 0.75);
    flightline_counter(NULL, INT64_MAX);
    flightline_counter(long_text, 1);
    raise(SIGUSR1);
    flightline_frame_end(&frame);
    flightline_frame_end(&frame);
    flightline_frame_end(&never_begun);
    flightline_frame_begin(NULL, "nowhere");
    flightline_frame_end(NULL);
    flightline_frame_begin(&handed_over, "\xfe");
    CHECK(errno == EDOM && allocations == allocations_before);

    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, end_frame, &handed_over) == 0 && pthread_join(thread, NULL) == 0);
    printf("%d\n", flightline_is_enabled());
}

TRACED void crash(void) { *(volatile int *)NULL = 0; }

TRACED void overflow(void) {
    RESERVE(4096);
    static volatile int is_endless = 1;
    if (is_endless) overflow();
}

int main(int argc, char **argv) {
    SCENARIO(crash);
    SCENARIO(overflow);
    SCENARIO(abort);
    SCENARIO(events);
    return 2;
}
