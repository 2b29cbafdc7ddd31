//! The first two bytes of the sled at a function's entry or before a tail call, on x86-64.

/// As the compiler leaves them: a jump over the no-op that follows.
pub const JUMP: [u8; 2] = [0xeb, 9];

/// Prefixes that make the whole sled one no-op, which is cheaper.
pub const PREFIXES: [u8; 2] = [0x66, 0x2e];
