// What only clang's runtime writes: a tail call, an argument without a name, a mark that is not text, a typed event.
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

#define TRACED __attribute__((noinline, xray_always_instrument))

TRACED __attribute__((xray_log_args(1))) int leaf(long work) { return work; }

TRACED int forward(long work) { __attribute__((musttail)) return leaf(work); }

TRACED void events() {
  forward(7);
  __xray_customevent("\xff", 1);
  __xray_typedevent(9, "ab", 2);
  forward(8);
}

int main() {
  __xray_log_select_mode("xray-fdr");
  __xray_log_init_mode("xray-fdr", "func_duration_threshold_us=0");
  __xray_patch();
  events();
  __xray_log_finalize();
  __xray_log_flushLog();
}
