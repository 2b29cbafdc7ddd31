// clang's XRay in flight data recorder mode, under the same cases, command line and output as ../src/cases.rs.
#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sched.h>
#include <string>
#include <thread>
#include <utility>
#include <vector>
#include <x86intrin.h>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

using u64 = uint64_t;
using Clock = std::chrono::steady_clock;

constexpr u64 BATCH = 10'000;
constexpr size_t LAYERS = 16, WIDTH = 32;

#define INLINE [[gnu::always_inline]] inline

static void check(bool holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

INLINE u64 work(u64 x) {
  x = x * 6364136223846793005ULL + 1442695040888963407ULL;
  asm volatile("" : "+r"(x));
  return x;
}

struct TwoReads {
  INLINE TwoReads() { asm volatile("rdtsc" ::: "rax", "rdx"); }
  INLINE ~TwoReads() { asm volatile("rdtsc" ::: "rax", "rdx"); }
};

struct Walk;
using Nodes = std::array<void (*)(Walk &), LAYERS * WIDTH>;

struct Walk {
  const Nodes &nodes;
  u64 random, calls_left;

  INLINE void call(size_t node) {
    if (calls_left == 0) return;
    calls_left--;
    nodes[node % nodes.size()](*this);
  }

  INLINE void visit(size_t node) {
    static constexpr int FAN_OUT[] = {0, 0, 1, 1, 1, 2, 2, 3};
    size_t next_layer = (node / WIDTH + 1) * WIDTH;
    random = work(random ^ node);
    if (next_layer >= nodes.size()) return;
    for (int left = FAN_OUT[random >> 61]; left > 0; left--) {
      random = work(random);
      call(next_layer + (node * 5 + (random >> 62) * 7) % WIDTH);
    }
  }
};

template <class Guard> struct Baseline {
  [[gnu::noinline]] static u64 leaf(u64 x) { [[maybe_unused]] Guard guard; return work(x); }
  INLINE static u64 mark(u64 x) { return leaf(x); }
  INLINE static u64 with_arguments(u64 x) { return leaf(x); }
  template <size_t N> [[gnu::noinline]] static void node(Walk &walk) { [[maybe_unused]] Guard guard; walk.visit(N); }
};
using Plain = Baseline<int>;
using Floor = Baseline<TwoReads>;

#define TRACED [[gnu::noinline, clang::xray_always_instrument]]

struct XRay {
  TRACED static u64 leaf(u64 x) { return work(x); }
  // XRay records only the first argument, and only an integer.
  TRACED [[clang::xray_log_args(1)]] static u64 with_arguments(u64 x) { return work(x); }
  template <size_t N> TRACED static void node(Walk &walk) { walk.visit(N); }
  // A custom event is patched only inside an instrumented function, so one such function makes a whole batch.
  INLINE static u64 mark(u64 x) { __xray_customevent("frame", 5); return work(x); }
};

template <class T, size_t... N> constexpr Nodes nodes_of(std::index_sequence<N...>) {
  return {T::template node<N>...};
}

template <u64 (*Call)(u64)> INLINE void chain() {
  u64 x = 1;
  for (u64 i = 0; i < BATCH; i++) x = Call(x);
}

// The call keeps the stack aligned: in a function that makes none, XRay's handler of custom events crashes.
template <class T> TRACED void marks() {
  work(Plain::leaf(1));
  chain<T::mark>();
}

template <class T> [[gnu::noinline]] void run(const std::string &load, u64 calls) {
  static constexpr Nodes NODES = nodes_of<T>(std::make_index_sequence<LAYERS * WIDTH>());
  for (u64 batch = 0; batch < calls / BATCH; batch++) {
    if (load == "tree") {
      for (Walk walk{NODES, 1, BATCH}; walk.calls_left > 0; walk.random = work(walk.random))
        walk.call(walk.random >> 61);
    } else if (load == "marks") {
      marks<T>();
    } else if (load == "arguments") {
      chain<T::with_arguments>();
    } else {
      chain<T::leaf>();
    }
  }
}

static double ns_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

// Pins this thread to the allowed core with this index.
static void pin_to(int index) {
  cpu_set_t allowed, chosen;
  check(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "reading the cores");
  CPU_ZERO(&chosen);
  for (int core = 0; core < CPU_SETSIZE; core++)
    if (CPU_ISSET(core, &allowed) && index-- == 0) CPU_SET(core, &chosen);
  check(sched_setaffinity(0, sizeof chosen, &chosen) == 0, "pinning a thread");
}

static double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

static void compare(const std::string &load, int threads, u64 calls, u64 repeats) {
  std::barrier together(threads);
  std::vector<double> floor(threads * repeats), added(floor), ratio(floor);
  auto time = [&](void (*run)(const std::string &, u64)) {
    together.arrive_and_wait();
    auto start = Clock::now();
    run(load, calls);
    return ns_since(start) / calls;
  };
  auto measure = [&](int thread) {
    pin_to(thread);
    for (u64 i = thread * repeats; i < (thread + 1) * repeats; i++) {
      double plain = time(run<Plain>), before = time(run<Floor>), traced = time(run<XRay>), after = time(run<Floor>);
      floor[i] = (before + after) / 2 - plain;
      added[i] = traced - plain;
      ratio[i] = added[i] / floor[i];
    }
  };
  {
    std::vector<std::jthread> running;
    for (int thread = 0; thread < threads; thread++) running.emplace_back(measure, thread);
  }
  printf("floor_ns=%f added_ns=%f ratio=%f\n", median(floor), median(added), median(ratio));
}

static void tail(u64 calls) {
  pin_to(0);
  std::vector<u64> durations(calls, UINT64_MAX);
  auto start = Clock::now();
  u64 start_ticks = __rdtsc();
  for (u64 &duration : durations) {
    u64 before = __rdtsc();
    XRay::leaf(before);
    duration = __rdtsc() - before;
  }
  double ns_per_tick = ns_since(start) / (__rdtsc() - start_ticks);
  std::sort(durations.begin() + 1, durations.end());
  auto at = [&](double share) { return durations[1 + size_t((calls - 2) * share)] * ns_per_tick; };
  printf("first=%f p50=%f p99.9=%f p99.99=%f worst=%f\n", durations[0] * ns_per_tick, at(0.5), at(0.999), at(0.9999), at(1));
}

// XRay reads the TSC only if sysfs gives it a frequency, which many virtual machines do not, and otherwise calls
// clock_gettime. So that it is measured at its best, that one file is replaced. The figure only scales its report.
extern "C" int __real_open(const char *path, int flags, ...);
extern "C" int __wrap_open(const char *path, int flags, int mode) {
  return __real_open(strstr(path, "/tsc_freq_khz") ? "tsc_freq_khz" : path, flags, mode);
}

static void start_recording() {
  FILE *frequency = fopen("tsc_freq_khz", "w");
  check(frequency && fputs("2000000\n", frequency) >= 0 && fclose(frequency) == 0, "writing the frequency");
  check(__xray_log_select_mode("xray-fdr") == XRAY_REGISTRATION_OK, "selecting the mode");
  check(__xray_log_init_mode("xray-fdr", "func_duration_threshold_us=0") == XRAY_LOG_INITIALIZED, "starting");
  check(__xray_patch() == SUCCESS, "patching");
}

int main(int count, char **arguments) {
  check(count == 5, "usage: leaf|tree|threads|marks|arguments|tail on|off CALLS REPEATS");
  std::string load = arguments[1];
  u64 calls = std::stoull(arguments[3]), repeats = std::stoull(arguments[4]);
  if (!strcmp(arguments[2], "on")) start_recording();
  XRay::leaf(1);
  if (load == "tail")
    std::thread(tail, calls * repeats).join();
  else
    compare(load, load == "threads" ? 2 : 1, calls, repeats);
}
