//! XRay's ids. Objects count from 0, the executable, and the functions of each from 1. A packed id holds both.

use flightline::__private::sleds;

const FUNCTION_BITS: u32 = 24;
const FUNCTION_MASK: u32 = (1 << FUNCTION_BITS) - 1;

// Ids are `int32_t` in C. Taken as unsigned, a negative one is just another that nothing has.

#[unsafe(no_mangle)]
pub(super) extern "C" fn __xray_pack_id(function: u32, object: u32) -> u32 {
    object << FUNCTION_BITS | function & FUNCTION_MASK
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn __xray_unpack_function_id(packed: u32) -> u32 {
    packed & FUNCTION_MASK
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn __xray_unpack_object_id(packed: u32) -> u32 {
    packed >> FUNCTION_BITS
}

#[unsafe(no_mangle)]
extern "C" fn __xray_num_objects() -> usize {
    sleds::objects() as usize
}

#[unsafe(no_mangle)]
extern "C" fn __xray_max_function_id() -> usize {
    __xray_max_function_id_in_object(0)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_max_function_id_in_object(object: u32) -> usize {
    sleds::functions_in(object).unwrap_or(0) as usize
}

#[unsafe(no_mangle)]
extern "C" fn __xray_function_address(packed: u32) -> usize {
    __xray_function_address_in_object(__xray_unpack_function_id(packed), __xray_unpack_object_id(packed))
}

#[unsafe(no_mangle)]
extern "C" fn __xray_function_address_in_object(function: u32, object: u32) -> usize {
    sleds::function_address(object, function).unwrap_or(0)
}
