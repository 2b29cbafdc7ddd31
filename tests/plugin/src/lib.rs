//! A shared library that the tests load and unload.

#[flightline::traced]
fn leaf(number: u64) -> u64 {
    std::hint::black_box(number)
}

/// Makes `count` traced calls.
#[flightline::traced]
#[unsafe(no_mangle)]
pub extern "C" fn plugin_work(count: u64) -> u64 {
    (0..count).map(leaf).sum()
}
