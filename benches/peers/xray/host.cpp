// The executable that holds XRay's runtime. harness.rs is linked into it, or else is in the plugin that its first
// argument names.
#include <cstdio>
#include <dlfcn.h>

#include "control.h"

extern "C" [[gnu::weak]] void run_benchmark();

// Patching fails unless the executable has an instrumented function too.
[[clang::xray_always_instrument]] int main(int, char **arguments) {
  void (*run)() = run_benchmark;
  if (!run) {
    void *plugin = dlopen(arguments[1], RTLD_NOW);
    if (plugin) run = reinterpret_cast<void (*)()>(dlsym(plugin, "run_benchmark"));
  }
  if (!run) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  run();
}
