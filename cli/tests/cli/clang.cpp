// Writes traces with clang's own XRay runtime.
//
//   program MODE OPTIONS THREADS ROUNDS [throw]
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

#define TRACED __attribute__((noinline, xray_always_instrument))

static thread_local volatile long sink;
static bool throws;

namespace app {

TRACED __attribute__((xray_log_args(1))) void leaf(long work) {
  for (long step = 0; step < work; step++) sink = sink + step;
}

TRACED void forward(long work) { __attribute__((musttail)) return leaf(work); }

TRACED void recurse(int depth) {
  if (depth > 0) recurse(depth - 1);
  sink = depth;
}

TRACED void fail() { throw 1; }

TRACED void round(long number) {
  forward(number % 100);
  recurse(3);
  __xray_customevent("frame", 5);
  try {
    if (throws) fail();
  } catch (int) {
  }
}

}  // namespace app

int main(int argc, char **argv) {
  throws = argc > 5 && !strcmp(argv[5], "throw");
  if (__xray_log_select_mode(argv[1]) != XRAY_REGISTRATION_OK) return 1;
  if (__xray_log_init_mode(argv[1], argv[2]) != XRAY_LOG_INITIALIZED || __xray_patch() != SUCCESS) return 1;
  std::vector<std::thread> threads;
  for (int count = atoi(argv[3]); count > 0; count--) {
    threads.emplace_back([rounds = atol(argv[4])] {
      for (long number = 0; number < rounds; number++) app::round(number);
    });
  }
  for (auto &thread : threads) thread.join();
  return __xray_log_finalize() != XRAY_LOG_FINALIZED || __xray_log_flushLog() != XRAY_LOG_FLUSHED;
}
