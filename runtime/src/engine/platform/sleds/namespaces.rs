//! The calls that the kernel refuses to a process with several threads.

use crate::engine::platform::OsError;

/// Whether `unshare` may have just refused `flags` for that reason.
pub(crate) fn has_unshare_met_threads(flags: i32) -> bool {
    let alone = libc::CLONE_NEWUSER | libc::CLONE_VM | libc::CLONE_THREAD | libc::CLONE_SIGHAND;
    flags & alone != 0 && is_such_an_error()
}

/// The same for `setns`, where 0 stands for any kind of namespace.
pub(crate) fn has_setns_met_threads(kinds: i32) -> bool {
    let alone = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWTIME;
    (kinds == 0 || kinds & alone != 0) && is_such_an_error()
}

fn is_such_an_error() -> bool {
    matches!(OsError::last(), OsError(libc::EINVAL | libc::EUSERS))
}
