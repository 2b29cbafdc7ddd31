/* Passes values in every kind of register, and prints what arrives. The first call of a function takes the runtime's
 * slow path, and the later ones its hot path. With an argument, every sled also goes to a handler. */

#include <complex.h>
#include <errno.h>
#include <immintrin.h>
#include <stdarg.h>
#include <xray/xray_interface.h>

#include "support.h"

static volatile double seed = 1.25;

TRACED long double extended(long double a, long double b) { return a / b; }

TRACED long double complex both_x87(long double a) { return __builtin_complex(a / 3, a / 7); }

TRACED __int128 wide(long a, long b, long c, long d, long e, long f, long on_stack) {
    return (__int128)(a + 3 * b + 5 * c) << 64 | (d + 7 * e + 11 * f + 13 * on_stack);
}

TRACED double variadic(int count, ...) {
    va_list list;
    va_start(list, count);
    double sum = 0;
    while (count-- > 0) sum = sum * 3 + va_arg(list, double);
    va_end(list);
    return sum;
}

struct pair { double x, y; };
struct mixed { long whole; float part; };
struct large { long numbers[9]; };

TRACED struct pair pair(struct pair from) { return (struct pair){from.y * 2, from.x * 3}; }

TRACED struct mixed mixed(struct mixed from) { return (struct mixed){from.whole + 1, from.part / 3}; }

TRACED struct large large(long first) { return (struct large){{first, [8] = first * 9}}; }

static double (*volatile onward)(int, ...) = variadic;

/* It jumps through a register, with the count of vector arguments in another. */
__attribute__((noinline)) double tail(double a, double b) { return onward(2, b, a); }

/* Its caller keeps values in rsi, rdi and xmm6 to xmm15 meanwhile. */
__attribute__((ms_abi)) TRACED double windows(long a, double b, long c, double d) { return WORK(), a * b + c * d; }

__attribute__((preserve_most)) TRACED long sparing(long a) { return WORK(), a + 1; }

TRACED double keeper(double x, long n) {
    register long source __asm__("rsi") = n * 3, destination __asm__("rdi") = n * 5;
    register double low __asm__("xmm6") = x * 7, high __asm__("xmm15") = x * 11;
    __asm__ volatile("" : "+r"(source), "+r"(destination), "+x"(low), "+x"(high));
    double result = windows(n, x, n + 1, x + 1);
    __asm__ volatile("" : "+r"(source), "+r"(destination), "+x"(low), "+x"(high));
    return result + source + 2 * destination + low + 2 * high;
}

TRACED long sparing_keeper(long n) {
    long a = n * 3, b = n * 5, c = n * 7, d = n * 11, e = n * 13, f = n * 17;
    __asm__ volatile("" : "+c"(a), "+d"(b), "+S"(c), "+r"(d), "+r"(e), "+r"(f));
    long result = sparing(n);
    __asm__ volatile("" : "+c"(a), "+d"(b), "+S"(c), "+r"(d), "+r"(e), "+r"(f));
    return result + a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f;
}

TRACED int swap_errno(int next) {
    int before = errno;
    errno = next;
    return before;
}

#define VECTORS(name, feature, type, lanes) \
    __attribute__((target(feature))) TRACED type name(type a, type b, type c, type d, type e, type f, type g, type h) { \
        return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h; \
    } \
    __attribute__((target(feature))) UNTRACED void print_##name(void) { \
        type v; \
        for (int lane = 0; lane < lanes; lane++) v[lane] = seed + lane; \
        v = name(v, v + 1, v * v, v - 3, v * 5, v + 7, v * 9, v - 11); \
        for (int lane = 0; lane < lanes; lane++) printf("%a ", v[lane]); \
        puts(#name); \
    }

VECTORS(xmm, "sse2", __m128d, 2)
VECTORS(ymm, "avx", __m256d, 4)
VECTORS(zmm, "avx512f", __m512d, 8)

UNTRACED void print_all(long n) {
    long double complex z = both_x87(seed);
    printf("%La %La %La\n", extended(seed, 3), creall(z), cimagl(z));
    __int128 w = wide(n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6);
    printf("%ld %ld\n", (long)(w >> 64), (long)w);
    printf("%a %a\n", variadic(9, seed, 2., 3., 4., 5., 6., 7., 8., 9.), tail(seed, 4));
    struct pair p = pair((struct pair){seed, 5});
    struct mixed m = mixed((struct mixed){n, seed});
    struct large l = large(n);
    printf("%a %a %ld %a %ld %ld\n", p.x, p.y, m.whole, m.part, l.numbers[0], l.numbers[8]);
    printf("%a %ld\n", keeper(seed, n), sparing_keeper(n));
    errno = EDOM;
    int before = swap_errno(ERANGE), after = errno;
    printf("%d %d\n", before, after);
    print_xmm();
    if (__builtin_cpu_supports("avx")) print_ymm();
    if (__builtin_cpu_supports("avx512f")) print_zmm();
}

static long handled;

/* It uses all that a C function may. */
UNTRACED void careless_handler(int32_t id, enum XRayEntryType type) {
    char text[64];
    snprintf(text, sizeof text, "%Lg %g", id / 3.0L, type / 3.0);
    if (__builtin_cpu_supports("avx")) __asm__ volatile("vzeroall");
    handled++;
}

/* The ordinary build has no runtime. */
#pragma weak __xray_set_handler
#pragma weak __xray_patch

UNTRACED int main(int argc, char **argv) {
    (void)argv;
    if (argc > 1) CHECK(__xray_set_handler(careless_handler) && __xray_patch() == SUCCESS);
    for (long round = 1; round <= 3; round++) print_all(round);
    CHECK((handled > 0) == (argc > 1));
    return 0;
}
