//! The executable or shared library that holds this copy of the runtime.

#[derive(Default)]
pub(crate) struct Binary {
    pub(crate) is_executable: bool,
    /// In hexadecimal. Only Linux has it.
    pub(crate) build_id: String,
    /// The thread-locals of all that is loaded. glibc takes their room out of each thread's stack.
    pub(crate) thread_local_bytes: usize,
}

impl Binary {
    /// It allocates, and takes the loader's lock.
    pub(crate) fn find() -> Self {
        #[cfg(unix)]
        let binary = super::particular::find_binary();
        #[cfg(windows)]
        let binary = Self { is_executable: super::process::is_in_executable(), ..Self::default() };
        #[cfg(not(linux_features))]
        if !binary.is_executable {
            super::process::keep_library_loaded();
        }
        binary
    }

    /// Only on Linux can a library that has recorded take its threads and its handlers away with it.
    pub(crate) fn may_be_unloaded(&self) -> bool {
        cfg!(linux_features) && !self.is_executable
    }
}
