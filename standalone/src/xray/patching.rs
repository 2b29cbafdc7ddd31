//! The calls by which a program chooses the functions that are recorded, and that reach its handlers.

use flightline::__private::sleds;

use super::ids::{__xray_unpack_function_id, __xray_unpack_object_id};

/// `XRayPatchingStatus`. It is never `ONGOING`: a second caller waits for the first.
#[repr(C)]
enum Status {
    NotInitialized = 0,
    Success = 1,
    Failed = 3,
}

fn choose(object: Option<u32>, function: Option<u32>, on: bool) -> Status {
    let is_done = sleds::choose(object, function, on);
    let has_sleds =
        (0..sleds::objects()).any(|object| sleds::functions_in(object).is_some_and(|count| count > 0));
    match (has_sleds, is_done) {
        (false, _) if function.is_none() => Status::NotInitialized,
        (_, true) => Status::Success,
        (_, false) => Status::Failed,
    }
}

/// The sleds are found when they are first needed, so there is nothing to do.
#[unsafe(no_mangle)]
extern "C" fn __xray_init() {}

#[unsafe(no_mangle)]
extern "C" fn __xray_patch() -> Status {
    choose(None, None, true)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_unpatch() -> Status {
    choose(None, None, false)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_patch_object(object: u32) -> Status {
    choose(Some(object), None, true)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_unpatch_object(object: u32) -> Status {
    choose(Some(object), None, false)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_patch_function(packed: u32) -> Status {
    __xray_patch_function_in_object(__xray_unpack_function_id(packed), __xray_unpack_object_id(packed))
}

#[unsafe(no_mangle)]
extern "C" fn __xray_unpatch_function(packed: u32) -> Status {
    __xray_unpatch_function_in_object(__xray_unpack_function_id(packed), __xray_unpack_object_id(packed))
}

#[unsafe(no_mangle)]
extern "C" fn __xray_patch_function_in_object(function: u32, object: u32) -> Status {
    choose(Some(object), Some(function), true)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_unpatch_function_in_object(function: u32, object: u32) -> Status {
    choose(Some(object), Some(function), false)
}
