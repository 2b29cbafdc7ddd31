//! Loads the plugin that its first argument names, and runs the benchmark inside it.

fn main() -> Result<(), libloading::Error> {
    let path = std::env::args_os().nth(1).expect("usage: host PLUGIN ARGUMENTS...");
    // SAFETY: the library is one of this package's plugins, whose `run_benchmark` has this type. It is never
    // unloaded, because tracers leave threads behind.
    unsafe {
        let plugin = Box::leak(Box::new(libloading::Library::new(path)?));
        plugin.get::<extern "C" fn()>(b"run_benchmark")?();
    }
    Ok(())
}
