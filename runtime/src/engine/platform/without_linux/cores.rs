//! Only on Linux is the writer moved to another core.

#[derive(Default)]
pub(crate) struct Cores(());

impl Cores {
    pub(crate) fn add(&mut self, _core: u16) {}

    pub(crate) fn has_calling_thread(&self) -> bool {
        false
    }
}

#[derive(Default)]
pub(crate) struct Affinity(());

impl Affinity {
    pub(crate) fn avoids_any(&self) -> bool {
        false
    }

    pub(crate) fn avoid(&mut self, _these: &Cores) {}
}
