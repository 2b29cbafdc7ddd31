// Ways into and out of functions. A mark after each shows at once which calls the runtime takes to be open.

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "support.h"

namespace shapes {
struct Circle {
    TRACED double area() const { return WORK(), 3 * radius * radius; }
    double radius;
};

template <typename Number> TRACED Number twice(Number number) { return WORK(), number + number; }
}

extern "C" {

TRACED void leaf() { WORK(); }

TRACED void names() {
    volatile int three = 3;
    printf("%g %d %g\n", shapes::Circle{1.0 * three}.area(), shapes::twice<int>(three), shapes::twice(0.5 * three));
}

TRACED void thrower() { throw 7; }

TRACED void cleanup() { WORK(); }

struct Guard {
    __attribute__((always_inline)) ~Guard() { cleanup(); }
};

TRACED void guarded() {
    Guard guard;
    thrower();
}

UNTRACED void unseen() { guarded(); }

TRACED void rethrower() {
    try {
        unseen();
    } catch (int) {
        flightline_mark("rethrowing");
        throw;
    }
}

UNTRACED void unseen_catcher() {
    try {
        thrower();
    } catch (int) {
        flightline_mark("unseen");
    }
}

TRACED void exceptions() {
    try {
        rethrower();
    } catch (int number) {
        CHECK(number == 7);
        flightline_mark("caught");
    }
    unseen_catcher();
    leaf();
}

TRACED void *quitter(void *) {
    Guard guard;
    pthread_exit(nullptr);
}

TRACED void thread_exit() {
    pthread_t thread;
    CHECK(pthread_create(&thread, nullptr, quitter, nullptr) == 0 && pthread_join(thread, nullptr) == 0);
}

static jmp_buf target;

TRACED void descend(int depth) {
    if (depth == 0) longjmp(target, 1);
    if (depth > 0) descend(depth - 1);
}

// Its frame is so large that its callee's lies below those that were jumped out of.
UNTRACED void roomy() {
    RESERVE(4096);
    leaf();
}

TRACED void jumps() {
    for (volatile int round = 0; round < 2; round = round + 1) {
        if (setjmp(target) == 0) descend(2);
        flightline_mark("landed");
        roomy();
    }
}

static sigjmp_buf out_of_handler;

TRACED void returning_handler(int) { leaf(); }

TRACED void jumping_handler(int) { siglongjmp(out_of_handler, 1); }

TRACED void raiser(int signal) {
    raise(signal);
    flightline_mark("returned");
}

UNTRACED void raise_both(int flags) {
    struct sigaction action = {};
    action.sa_flags = flags;
    action.sa_handler = returning_handler;
    sigaction(SIGUSR1, &action, nullptr);
    action.sa_handler = jumping_handler;
    sigaction(SIGALRM, &action, nullptr);
    raiser(SIGUSR1);
    if (sigsetjmp(out_of_handler, 1) == 0) raiser(SIGALRM);
    flightline_mark("landed");
}

UNTRACED void raise_both_on(void *stack, size_t size) {
    stack_t alternate = {stack, 0, size}, before;
    CHECK(sigaltstack(&alternate, &before) == 0);
    raise_both(SA_ONSTACK);
    CHECK(sigaltstack(&before, nullptr) == 0);
}

// On the thread's own stack, on one below the open calls, and on one above some of them.
TRACED void signals() {
    static char below[1 << 17];
    char above[sizeof below];
    raise_both(0);
    raise_both_on(below, sizeof below);
    raise_both_on(above, sizeof above);
}

TRACED void marking_handler(int) { flightline_mark("\xff"); }

// What the kernel needs and what the manual asks for, above a page that cannot be written.
TRACED void small_signal_stack() {
    const size_t guard = 4096, size = sysconf(_SC_MINSIGSTKSZ) + 6 * 1024;
    void *pages = mmap(nullptr, guard + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stack_t alternate = {static_cast<char *>(pages) + guard, 0, size};
    CHECK(mprotect(pages, guard, PROT_NONE) == 0 && sigaltstack(&alternate, nullptr) == 0);
    struct sigaction action = {};
    action.sa_flags = SA_ONSTACK;
    action.sa_handler = marking_handler;
    CHECK(sigaction(SIGUSR1, &action, nullptr) == 0 && raise(SIGUSR1) == 0);
}

TRACED int last(int number) { return leaf(), number + 1; }

int (*volatile onward)(int) = last;

__attribute__((noinline)) int indirect(int number) { [[clang::musttail]] return onward(number * 2); }

__attribute__((noinline)) int direct(int number) {
    leaf();
    [[clang::musttail]] return indirect(number + 3);
}

__attribute__((noinline)) int out_to_libc(const char *digits) { [[clang::musttail]] return puts(digits); }

TRACED void tail_calls() {
    CHECK(direct(1) == 9 && out_to_libc("9") >= 0);
    flightline_mark("back");
}

static ucontext_t scheduler, tasks[2];

TRACED void yield(int task) { swapcontext(&tasks[task], &scheduler); }

TRACED void task_leaf() { WORK(); }

TRACED void task(int index) {
    for (int round = 0; round < 3; round++) {
        task_leaf();
        printf("task %d round %d\n", index, round);
        yield(index);
    }
}

TRACED void resume(int task) { swapcontext(&scheduler, &tasks[task]); }

// One stack lies below the scheduler's calls, and one above some of them.
TRACED void coroutines() {
    static char below[1 << 17];
    char above[sizeof below];
    for (int index = 0; index < 2; index++) {
        getcontext(&tasks[index]);
        tasks[index].uc_stack = {index == 0 ? below : above, 0, sizeof below};
        tasks[index].uc_link = &scheduler;
        makecontext(&tasks[index], reinterpret_cast<void (*)()>(task), 1, index);
    }
    for (int turn = 0; turn < 8; turn++) {
        resume(turn % 2);
        leaf();
    }
    flightline_mark("done");
}

[[clang::xray_always_instrument, clang::xray_log_args(1)]] TRACED void logged(uint64_t number, int other) {
    printf("%llu %d\n", static_cast<unsigned long long>(number), other);
}

TRACED void arguments() {
    logged(0, 1);
    logged(42, 2);
    logged(UINT64_MAX, 3);
}

[[clang::xray_always_instrument]] TRACED void events() {
    static char long_text[3000];
    memset(long_text, 'x', sizeof long_text);
    __xray_customevent("custom, and more", 6);
    __xray_typedevent(7, "typed", 5);
    __xray_customevent("\xff\0\xfe", 3);
    __xray_customevent(nullptr, 0);
    __xray_customevent(long_text, sizeof long_text);
    leaf();
}

}

int main(int argc, char **argv) {
    SCENARIO(names);
    SCENARIO(exceptions);
    SCENARIO(thread_exit);
    SCENARIO(jumps);
    SCENARIO(signals);
    SCENARIO(small_signal_stack);
    SCENARIO(tail_calls);
    SCENARIO(coroutines);
    SCENARIO(arguments);
    SCENARIO(events);
    return 2;
}
