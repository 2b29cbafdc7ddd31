//! The recording tests for AArch64, under qemu-user.

use anyhow::Result;
use xshell::Shell;

use super::Target;
use crate::oracles::Tool;
use crate::toolchain::Toolchain;

const EMULATOR: &str = "qemu-aarch64 -L /usr/aarch64-linux-gnu";

const NO_EXEC: &str = "an emulated program cannot exec another";
const NO_PERF: &str = "the emulator has no perf_event_open";
const NO_THREAD_AFTER_FORK: &str = "qemu 7.2 aborts when the child of a threaded program starts a thread";
const NO_SET_ID: &str = "the emulator does not honour the set-id bit";
const NOT_THROUGH_EMULATOR: &str = "a script starts its programs, without the emulator";
const NO_SECCOMP: &str = "a filter would judge the emulator's calls, by the host's numbers";

pub(super) const TARGET: Target = Target {
    triple: "aarch64-unknown-linux-gnu",
    tools: &[
        Tool::new("qemu-user", "command -v qemu-aarch64"),
        Tool::new("gcc-aarch64-linux-gnu", "command -v aarch64-linux-gnu-gcc"),
        Tool::new("libc6-dev-arm64-cross", "test -e /usr/aarch64-linux-gnu/lib/crt1.o"),
    ],
    left_out: &[
        ("endings::ignored_signals_stay_ignored", NO_EXEC),
        ("processes::a_child_process_that_inherits_the_variables", NO_EXEC),
        ("machine::time_off_the_cpu", NO_PERF),
        ("machine::hardware_counters_are_read_if_the_kernel_grants_them", NO_PERF),
        ("machine::a_counter_that_has_missed", NO_PERF),
        ("machine::a_recovered_sleep_is_not_taken_for_running", NO_PERF),
        ("processes::forked_children", NO_THREAD_AFTER_FORK),
        ("processes::no_thread_of_a_forked_child_loses_its_first_calls", NO_THREAD_AFTER_FORK),
        ("llvm_xray::every_kind_of_record", NO_THREAD_AFTER_FORK),
        ("hostile::the_user_id_can_be_set", NO_THREAD_AFTER_FORK),
        ("confined::", NO_SECCOMP),
        ("seccomp_filter", NO_SECCOMP),
        ("control_socket::without_descriptors_of_its_own", NO_SECCOMP),
        ("control_socket::a_set_uid_program", NO_SET_ID),
        ("control::a_forked_child_answers", NO_THREAD_AFTER_FORK),
        ("llvm_xray::forks_cut_files", NO_THREAD_AFTER_FORK),
        ("live::the_live_page", NOT_THROUGH_EMULATOR),
        ("samples::", NO_PERF),
        ("every_table_has_its_rows", NO_PERF),
        ("the_manuals_queries_agree", NOT_THROUGH_EMULATOR),
        ("descriptors::in_a_shared_table", NO_SECCOMP),
        ("memory::a_program_that_fits", "the limit would be on the emulator's address space"),
        ("memory::a_refused_mapping", "the emulator ignores a program's limit on its address space"),
        ("settings::a_set_id_program_ignores_the_environment", NO_SET_ID),
        ("processes::a_child_that_is_forked_behind_libcs_back", "qemu 7.2 ignores MADV_WIPEONFORK"),
        ("stream::a_stalled_writer_costs_whole_calls", "it measures the emulator's memory"),
        ("memory::ended_threads_keep_only_what_they_used_of_a_persisted", "the emulator ignores MADV_REMOVE"),
        ("endings::process_1_ends", "as process 1, the emulator cannot kill itself"),
        ("descriptors::nothing_arrives_in_the_programs_sockets", "its thousand threads take too long"),
        (
            "processes::a_library_is_loaded_and_unloaded_beside",
            "qemu 7.2 gives a thread's start as the process's",
        ),
        ("stream::off_leaves_nothing", "it counts the emulator's own thread and signal handlers"),
    ],
};

pub(super) fn test(sh: &Shell, rust: &Toolchain) -> Result<()> {
    TARGET.require_tools(sh)?;
    let cargo = rust
        .cargo(sh)
        // Emulated and not optimised, a writer can need more than the 5 seconds that a dying program gives it.
        .env("CARGO_PROFILE_DEV_OPT_LEVEL", "1")
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc")
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", EMULATOR)
        .env("FLIGHTLINE_TEST_RUNNER", EMULATOR);
    TARGET.test(sh, cargo)
}
