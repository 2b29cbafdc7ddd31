// Records itself with clang's XRay runtime, in the FDR configuration that its argument gives.
#include <thread>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

#define TRACED [[clang::xray_always_instrument, gnu::noinline]]
static volatile int sink;

namespace geo {
template <class T> TRACED T area(T side) { return side * side + sink; }
}

extern "C" TRACED [[clang::xray_log_args(1)]] void step(long index) {
  sink = geo::area<int>(index) + geo::area<double>(index);
}

TRACED static void work() {
  for (long index = 0; index < 1000; index++) step(index);
  __xray_customevent("done", 4);
#ifdef WITH_TYPED_EVENT
  __xray_typedevent(1, "typed", 5);
#endif
}

int main(int, char **arguments) {
  __xray_log_select_mode("xray-fdr");
  __xray_log_init_mode("xray-fdr", arguments[1]);
  __xray_patch();
  std::thread first(work), second(work);
  first.join();
  second.join();
  __xray_log_finalize();
  return __xray_log_flushLog() != XRAY_LOG_FLUSHED;
}
