// A program for clang's runtime, which prints what each call of its two headers gives.

#include <sys/wait.h>
#include <unistd.h>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

#include "support.h"

#define SHOW(call) printf("%s = %ld\n", #call, static_cast<long>(call))

extern "C" {

#ifdef DEFAULT_OPTIONS
UNTRACED const char *__xray_default_options() { return DEFAULT_OPTIONS; }
#endif

TRACED void leaf() { WORK(); }

[[clang::xray_always_instrument, clang::xray_log_args(1)]] TRACED void logged(long number) {
    __asm__ volatile("" : : "r"(number));
}

__attribute__((noinline)) void forward() { [[clang::musttail]] return leaf(); }

[[clang::xray_always_instrument]] TRACED void work() {
    logged(42);
    forward();
    __xray_customevent("custom", 6);
    __xray_typedevent(7, "typed", 5);
}

TRACED void nap() { usleep(60000); }

UNTRACED void repeat(int count) {
    while (count-- > 0) leaf();
}

UNTRACED void on_function(int32_t id, XRayEntryType type) { printf("  function %d: %d\n", id, type); }

UNTRACED void on_argument(int32_t id, XRayEntryType type, uint64_t argument) {
    printf("  argument %d: %d %ld\n", id, type, static_cast<long>(argument));
}

UNTRACED void on_custom(void *event, size_t size) {
    printf("  custom %.*s\n", static_cast<int>(size), static_cast<char *>(event));
}

UNTRACED void on_typed(size_t type, const void *event, size_t size) {
    printf("  typed %zu %.*s\n", type, static_cast<int>(size), static_cast<const char *>(event));
}

UNTRACED int32_t id_of(void (*function)()) {
    int32_t id = __xray_max_function_id();
    while (id > 0 && __xray_function_address(id) != reinterpret_cast<uintptr_t>(function)) id--;
    return id;
}

UNTRACED void patching() {
    __xray_init();
    SHOW(__xray_num_objects()), SHOW(__xray_max_function_id()), SHOW(__xray_max_function_id_in_object(0));
    SHOW(id_of(leaf)), SHOW(id_of(work));
    SHOW(__xray_function_address_in_object(id_of(leaf), 0) == reinterpret_cast<uintptr_t>(leaf));
    SHOW(__xray_set_handler(on_function)), work();
    SHOW(__xray_patch()), work();
    SHOW(__xray_set_handler_arg1(on_argument)), SHOW(__xray_set_customevent_handler(on_custom));
    SHOW(__xray_set_typedevent_handler(on_typed)), work();
    SHOW(__xray_unpatch_function(id_of(leaf))), work();
    SHOW(__xray_unpatch()), work();
    SHOW(__xray_patch_function(id_of(work))), work();
    SHOW(__xray_patch_object(0)), SHOW(__xray_remove_handler()), work();
    SHOW(__xray_remove_handler_arg1()), SHOW(__xray_remove_customevent_handler()), work();
    SHOW(__xray_remove_typedevent_handler()), work();
    SHOW(__xray_unpatch_object(0));

    SHOW(__xray_patch_function(0)), SHOW(__xray_patch_function(1000)), SHOW(__xray_unpatch_function(-1));
    SHOW(__xray_patch_function_in_object(1, 5)), SHOW(__xray_patch_function_in_object(-1, 0));
    SHOW(__xray_patch_object(5)), SHOW(__xray_unpatch_object(-1)), SHOW(__xray_max_function_id_in_object(5));
    SHOW(__xray_function_address(0)), SHOW(__xray_function_address(1000)), SHOW(__xray_function_address(-1));
    SHOW(__xray_pack_id(5, 3)), SHOW(__xray_pack_id(-1, 0)), SHOW(__xray_pack_id(1, 300)), SHOW(__xray_pack_id(1, 200));
    SHOW(__xray_unpack_function_id(-2)), SHOW(__xray_unpack_object_id(-2)), SHOW(__xray_unpack_object_id(0x3000005));
    const char *first = "first", *second = "second";
    SHOW(__xray_register_event_type(first)), SHOW(__xray_register_event_type(second));
    SHOW(__xray_register_event_type(first));
}

// It leaves the patching to XRAY_OPTIONS.
UNTRACED void only_handler() {
    SHOW(__xray_set_handler(on_function)), work();
}

UNTRACED void only_patch() {
    repeat(1);
    SHOW(__xray_patch()), repeat(10), work();
    SHOW(__xray_unpatch()), repeat(100);
}

UNTRACED void show_mode() {
    const char *mode = __xray_log_get_current_mode();
    printf("mode %s\n", mode ? mode : "none");
}

UNTRACED void show_calls() {
    show_mode();
    SHOW(__xray_log_init(1, 2, nullptr, 3)), SHOW(__xray_log_finalize()), SHOW(__xray_log_flushLog());
}

UNTRACED XRayLogInitStatus own_init(size_t size, size_t count, void *text, size_t length) {
    printf("  init %zu %zu %s %zu\n", size, count, text ? static_cast<char *>(text) : "null", length);
    return XRAY_LOG_INITIALIZING;
}

UNTRACED XRayLogInitStatus own_finalize() { return XRAY_LOG_FINALIZING; }

UNTRACED XRayLogFlushStatus own_flush() { return XRAY_LOG_FLUSHING; }

UNTRACED XRayBuffer own_next(XRayBuffer last) {
    return last.Size < 3 ? XRayBuffer{"abc", last.Size + 1} : XRayBuffer{nullptr, 0};
}

UNTRACED void show_buffer(const char *mode, XRayBuffer buffer) {
    printf("  buffer of %s: %.*s\n", mode, static_cast<int>(buffer.Size), static_cast<const char *>(buffer.Data));
}

UNTRACED void own_mode() {
    XRayLogImpl own = {own_init, own_finalize, on_function, own_flush}, incomplete = own;
    incomplete.flush_log = nullptr;
    show_calls();
    SHOW(__xray_log_init_mode("xray-fdr", "")), SHOW(__xray_log_process_buffers(show_buffer));
    SHOW(__xray_log_select_mode("own")), SHOW(__xray_log_register_mode("own", incomplete));
    SHOW(__xray_log_register_mode("own", own)), SHOW(__xray_log_register_mode("own", own));
    SHOW(__xray_log_register_mode("xray-fdr", own)), SHOW(__xray_log_select_mode("own")), show_calls();
    SHOW(__xray_log_init_mode("own", "a=1")), SHOW(__xray_log_init_mode_bin("own", "b=2", 3));
    SHOW(__xray_log_init_mode("xray-fdr", "")), SHOW(__xray_log_init_mode("own", nullptr));
    SHOW(__xray_patch()), leaf();
    SHOW(__xray_log_process_buffers(show_buffer));
    __xray_log_set_buffer_iterator(own_next), SHOW(__xray_log_process_buffers(show_buffer));
    __xray_log_remove_buffer_iterator(), SHOW(__xray_log_process_buffers(show_buffer));
    __xray_remove_log_impl(), show_calls(), leaf();
    __xray_set_log_impl(own), show_calls(), leaf();
    __xray_set_log_impl(incomplete), show_calls(), leaf();
    SHOW(__xray_log_select_mode("own")), SHOW(__xray_log_select_mode("xray-basic")), show_mode(), leaf();
}

static const char *mode, *configuration;

// Three logs, with 10, 20 and 30 calls of `leaf`, and every call out of turn too.
UNTRACED void cycles() {
    show_mode();
    SHOW(__xray_log_select_mode(mode)), SHOW(__xray_log_flushLog());
    for (int cycle = 1; cycle <= 3; cycle++) {
        SHOW(__xray_log_init_mode(mode, configuration)), SHOW(__xray_log_init_mode(mode, configuration));
        SHOW(__xray_log_flushLog());
        SHOW(__xray_patch()), repeat(10 * cycle);
        SHOW(__xray_unpatch()), repeat(1000);
        SHOW(__xray_log_finalize()), SHOW(__xray_log_finalize()), SHOW(__xray_log_init_mode(mode, configuration));
        SHOW(__xray_log_flushLog()), SHOW(__xray_log_flushLog()), SHOW(__xray_log_finalize());
    }
}

static FILE *copy;

UNTRACED void copy_buffer(const char *, XRayBuffer buffer) {
    if (copy) fwrite(buffer.Data, 1, buffer.Size, copy);
}

// One log, which it also copies out of the buffers.
UNTRACED void one_log() {
    repeat(1);
    SHOW(__xray_log_select_mode(mode)), SHOW(__xray_log_init_mode(mode, configuration));
    SHOW(__xray_patch()), repeat(10), logged(42), nap();
    SHOW(__xray_log_finalize());
    // Only its next sled has a thread give its buffer back to clang's runtime.
    repeat(1);
    SHOW(__xray_log_process_buffers(copy_buffer)), SHOW(__xray_log_flushLog());
}

UNTRACED void begin(const char *name) {
    CHECK(__xray_log_select_mode(name) == XRAY_REGISTRATION_OK);
    CHECK(__xray_log_init_mode(name, "") == XRAY_LOG_INITIALIZED && __xray_patch() == SUCCESS);
}

// The rest is for where the two runtimes differ.

UNTRACED void unflushed() { begin(mode), repeat(10); }

UNTRACED void crashing() { unflushed(), abort(); }

UNTRACED void hot() { begin(mode), repeat(20000000); }

UNTRACED void both_modes() {
    begin("xray-basic"), repeat(10);
    begin("xray-fdr"), repeat(20);
    SHOW(__xray_log_select_mode("xray-profiling") == XRAY_MODE_NOT_FOUND);
}

static long sleds;

UNTRACED void count_sled(int32_t, XRayEntryType) { sleds++; }

UNTRACED void beside_handler() {
    begin(mode);
    __xray_set_handler(count_sled), repeat(100000);
    __xray_remove_handler(), repeat(1);
    __xray_remove_log_impl(), repeat(1);
    SHOW(sleds);
}

UNTRACED void forking() {
    begin(mode), repeat(10);
    pid_t child = fork();
    int status = 0;
    if (child == 0) repeat(20);
    else CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(__xray_log_finalize() == XRAY_LOG_FINALIZED && __xray_log_flushLog() == XRAY_LOG_FLUSHED);
}

}

UNTRACED int main(int argc, char **argv) {
    if (argc > 2) mode = argv[2], configuration = argv[3];
    if (argc > 4) copy = fopen(argv[4], "w");
    SCENARIO(patching);
    SCENARIO(only_handler);
    SCENARIO(only_patch);
    SCENARIO(own_mode);
    SCENARIO(cycles);
    SCENARIO(one_log);
    SCENARIO(unflushed);
    SCENARIO(crashing);
    SCENARIO(hot);
    SCENARIO(both_modes);
    SCENARIO(beside_handler);
    SCENARIO(forking);
    return 2;
}
