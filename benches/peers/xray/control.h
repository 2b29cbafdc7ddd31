// Starting and flushing XRay. One file of each executable includes it.
#include <cstring>

#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

extern "C" {

// The runtime hides its own functions from a plugin.
bool start_xray() {
  const char *options = "func_duration_threshold_us=0 grace_period_ms=0";
  return __xray_log_select_mode("xray-fdr") == XRAY_REGISTRATION_OK &&
         __xray_log_init_mode("xray-fdr", options) == XRAY_LOG_INITIALIZED && __xray_patch() == SUCCESS;
}

bool flush_xray() { return __xray_log_finalize() == XRAY_LOG_FINALIZED && __xray_log_flushLog() == XRAY_LOG_FLUSHED; }

// XRay reads the TSC only if sysfs gives it a frequency, which many virtual machines do not, and otherwise calls
// clock_gettime. So that it is measured at its best, that one file is replaced by one that the harness writes.
int __real_open(const char *path, int flags, ...);
int __wrap_open(const char *path, int flags, int mode) {
  return __real_open(strstr(path, "/tsc_freq_khz") ? "tsc_freq_khz" : path, flags, mode);
}
}
