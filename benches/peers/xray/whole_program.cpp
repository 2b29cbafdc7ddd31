// Linked into a Rust program that has sleds. With XRAY_BENCH set, clang's runtime records all of its functions.
#include <cstdlib>

#include "control.h"

[[gnu::constructor]] static void start_if_asked() {
  if (getenv("XRAY_BENCH") && !start_xray()) abort();
}
