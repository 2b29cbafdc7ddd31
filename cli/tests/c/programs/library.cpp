// A shared library. `-DNAME=` tells its copies apart.

#include "support.h"

namespace NAME {

TRACED long leaf(long number) { return WORK(), number + 1; }

TRACED void thrower() { throw 7; }

TRACED void load() { WORK(); }

__attribute__((constructor)) UNTRACED static void on_load() { load(); }

extern "C" {

TRACED long library_work(long rounds) {
    long sum = 0;
    while (rounds-- > 0) sum = leaf(sum);
    return sum;
}

TRACED void library_throw() { thrower(); }

TRACED void library_catch(void (*callback)()) {
    flightline::Frame frame("catching");
    try {
        callback();
    } catch (int) {
        flightline_mark("library caught");
    }
}

}

}
