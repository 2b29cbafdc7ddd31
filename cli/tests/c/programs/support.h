/* What the test programs share. They are compiled with sleds in every function that does not refuse them. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "flightline.h"

/* A function that stays a call, and whose own calls are not tail calls. */
#define TRACED __attribute__((noinline, disable_tail_calls))
#define UNTRACED __attribute__((noinline, disable_tail_calls, xray_never_instrument))

/* Something that the compiler cannot leave out. */
#define WORK() __extension__({ __asm__ volatile("nop"); })

/* Makes the function's stack frame that large. */
#define RESERVE(bytes) \
    char room[bytes]; \
    __asm__ volatile("" : : "r"(room) : "memory")

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

/* Runs the function `name` if it is the program's first argument. */
#define SCENARIO(name) \
    if (argc > 1 && strcmp(argv[1], #name) == 0) return name(), 0
