/* Linked with Intel's reference collector, which logs frames and tasks but has no markers. */
#define INTEL_NO_MACRO_BODY
#define INTEL_ITTNOTIFY_API_PRIVATE
#include <stdint.h>
#include "ittnotify.h"

void log_func_call(uint8_t level, const char *function, const char *format, ...);

void __itt_marker(const __itt_domain *domain, __itt_id id, __itt_string_handle *name, __itt_scope scope) {
  log_func_call(0, __func__, "function args: domain=%s handle=%s", domain->nameA, name->strA);
}
