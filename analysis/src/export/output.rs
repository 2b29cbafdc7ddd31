//! A buffer that visitors can fill without handling errors.

use std::io::{self, Write};

const BATCH_SIZE: usize = 256 << 10;

pub(super) struct Output<W> {
    /// What is not yet written.
    pub(super) bytes: Vec<u8>,
    out: W,
    written: u64,
    /// The first failure. Nothing is written after it.
    error: Option<io::Error>,
}

impl<W: Write> Output<W> {
    pub(super) fn new(out: W) -> Self {
        Self { bytes: Vec::new(), out, written: 0, error: None }
    }

    #[inline]
    pub(super) fn put(&mut self, bytes: impl AsRef<[u8]>) {
        self.bytes.extend_from_slice(bytes.as_ref());
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.bytes.len() >= BATCH_SIZE
    }

    #[inline]
    pub(super) fn write_if_full(&mut self) {
        if self.is_full() {
            self.write();
        }
    }

    pub(super) fn write(&mut self) {
        if self.error.is_none() {
            self.error = self.out.write_all(&self.bytes).err();
        }
        self.written += self.bytes.len() as u64;
        self.bytes.clear();
    }

    pub(super) fn size(&self) -> u64 {
        self.written + self.bytes.len() as u64
    }

    pub(super) fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    /// Writes the rest, and gives the size of it all.
    pub(super) fn finish(mut self) -> io::Result<u64> {
        self.write();
        self.error.map_or_else(|| self.out.flush(), Err)?;
        Ok(self.written)
    }
}
