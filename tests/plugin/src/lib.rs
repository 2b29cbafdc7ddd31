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

/// A constructor, which runs under the loader's lock.
#[cfg(windows)]
#[used]
#[unsafe(link_section = ".CRT$XCU")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        std::env::var_os("PLUGIN_WORKS_WHILE_LOADING").inspect(|_| _ = plugin_work(10_000));
    }
    on_load
};
