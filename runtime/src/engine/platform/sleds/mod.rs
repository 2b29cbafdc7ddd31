//! What sleds need of x86-64, of ELF and of the loader. Only patching may run in a forked child or on the writer:
//! the rest is for starting a recording and loading a library, and allocates.

pub(crate) mod code;
pub(crate) mod image;
pub(crate) mod jumps;
pub(crate) mod namespaces;
pub(crate) mod opaque;
pub(crate) mod room;
pub(crate) mod sled;
