// The functions that XRay traces for harness.rs.
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#define TRACED [[gnu::noinline, clang::xray_always_instrument]]

namespace {

// As `work` in ../src/lib.rs.
[[gnu::always_inline]] inline uint64_t work(uint64_t x) {
  x = x * 6364136223846793005ULL + 1442695040888963407ULL;
  asm volatile("" : "+r"(x));
  return x;
}

// The same tree and the same walk as in ../src/tree.rs.
constexpr size_t LAYERS = 16, WIDTH = 32, FUNCTIONS = LAYERS * WIDTH;
constexpr int FAN_OUT[] = {0, 0, 1, 1, 1, 2, 2, 3};

struct Walk {
  const std::array<void (*)(Walk &), FUNCTIONS> &nodes;
  uint64_t random, calls_left;

  [[gnu::always_inline]] void call(size_t node) {
    if (calls_left == 0) return;
    calls_left--;
    nodes[node % FUNCTIONS](*this);
  }

  [[gnu::always_inline]] void visit(size_t node) {
    size_t next_layer = (node / WIDTH + 1) * WIDTH;
    random = work(random ^ node);
    if (next_layer >= FUNCTIONS) return;
    for (int left = FAN_OUT[random >> 61]; left > 0; left--) {
      random = work(random);
      call(next_layer + (node * 5 + (random >> 62) * 7) % WIDTH);
    }
  }
};

template <size_t N> TRACED void node(Walk &walk) { walk.visit(N); }

template <size_t... N> constexpr std::array<void (*)(Walk &), FUNCTIONS> nodes(std::index_sequence<N...>) {
  return {node<N>...};
}

constexpr auto NODES = nodes(std::make_index_sequence<FUNCTIONS>());

} // namespace

extern "C" {

TRACED uint64_t traced_leaf(uint64_t x) { return work(x); }

TRACED [[clang::xray_log_args(1)]] uint64_t traced_with_argument(uint64_t x) { return work(x); }

// Its entry and exit are not traced. Without an aligned stack, XRay's handler of custom events crashes.
[[gnu::force_align_arg_pointer]] uint64_t traced_mark(uint64_t x) {
  __xray_customevent("frame", 5);
  return work(x);
}

void traced_tree(uint64_t calls) {
  for (Walk walk{NODES, 1, calls}; walk.calls_left > 0; walk.random = work(walk.random)) walk.call(walk.random >> 61);
}
}
