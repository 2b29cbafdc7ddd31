// The program whose instructions `cargo xtask instructions` counts.
//
//   leaf COUNT            calls a function that has sleds
//   leaf COUNT LIBRARY    has the tests' Rust library make so many traced calls
#include <cstdint>
#include <cstdlib>
#include <dlfcn.h>

__attribute__((noinline, xray_always_instrument)) static uint64_t leaf(uint64_t number) {
  asm volatile("" : "+r"(number));
  return number;
}

static uint64_t leaves(uint64_t count) {
  uint64_t sum = 0;
  for (uint64_t number = 0; number < count; number++) sum += leaf(number);
  return sum;
}

using Work = uint64_t (*)(uint64_t);

extern "C" __attribute__((noinline, disable_tail_calls)) uint64_t counted_calls(Work work, uint64_t count) {
  return work(count);
}

int main(int argc, char **argv) {
  Work work = argc > 2 ? reinterpret_cast<Work>(dlsym(dlopen(argv[2], RTLD_NOW), "plugin_work")) : leaves;
  // The first call makes the ring.
  work(1);
  counted_calls(work, strtoull(argv[1], nullptr, 10));
}
