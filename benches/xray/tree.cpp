// Records a nested call tree with clang's XRay runtime, as input for `cargo xtask bench-reports`.
//
//   tree CALLS FDR_OPTIONS
//
// The graph has layers. Each function has four possible callees in later layers, takes the first ones most
// often, and does a little work of its own. The generator is seeded, so every run makes the same calls.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

#define TRACED __attribute__((noinline, xray_always_instrument))

constexpr int LAYERS = 16, WIDTH = 32, FUNCTIONS = LAYERS * WIDTH;
constexpr int FAN_OUT[8] = {0, 0, 1, 1, 2, 2, 3, 4};
constexpr int CALLEE[16] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 3};

static void (*functions[FUNCTIONS])();
static int callees[FUNCTIONS][4];
static uint64_t calls, state = 1;

static inline uint64_t random_number() {
  state = state * 6364136223846793005ULL + 1442695040888963407ULL;
  return state >> 33;
}

template <int ID> TRACED void node() {
  calls++;
  for (uint64_t work = random_number() % 32; work; work--) {
    random_number();
    asm volatile("" : "+r"(state));
  }
  if (ID / WIDTH == LAYERS - 1) return;
  for (int left = FAN_OUT[random_number() % 8]; left; left--) {
    functions[callees[ID][CALLEE[random_number() % 16]]]();
  }
}

template <int... ID> static void build_graph(std::integer_sequence<int, ID...>) {
  void (*all[])() = {node<ID>...};
  memcpy(functions, all, sizeof functions);
  for (int id = 0; id < FUNCTIONS; id++) {
    for (int &callee : callees[id]) {
      int layer = std::min<int>(id / WIDTH + 1 + random_number() % 3, LAYERS - 1);
      callee = layer * WIDTH + random_number() % WIDTH;
    }
  }
}

static void check(bool ok, const char *step) {
  if (ok) return;
  fprintf(stderr, "XRay: %s failed\n", step);
  exit(1);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: tree CALLS FDR_OPTIONS\n");
    return 2;
  }
  check(__xray_log_select_mode("xray-fdr") == XRAY_REGISTRATION_OK, "select");
  check(__xray_log_init_mode("xray-fdr", argv[2]) == XRAY_LOG_INITIALIZED, "init");
  check(__xray_patch() == SUCCESS, "patch");
  build_graph(std::make_integer_sequence<int, FUNCTIONS>());
  for (uint64_t wanted = strtoull(argv[1], nullptr, 10); calls < wanted;) functions[random_number() % 8]();
  check(__xray_log_finalize() == XRAY_LOG_FINALIZED, "finalize");
  check(__xray_log_flushLog() == XRAY_LOG_FLUSHED, "flush");
  printf("%llu\n", (unsigned long long)calls);
}
