//! Only on Linux does a process take control, so there is no `view --pid`.

use std::path::PathBuf;

use anyhow::Result;

pub(super) enum Process {}

#[derive(serde::Serialize)]
pub(crate) enum Status {}

pub(crate) type Act = serde::de::IgnoredAny;

impl Process {
    pub(super) fn attach(_pid: u32) -> Result<Self> {
        anyhow::bail!("--pid needs Linux: here, use --follow on the program's stream")
    }

    pub(super) fn state(&self) -> (Status, Option<String>) {
        match *self {}
    }

    pub(super) fn refresh(&self) -> Option<PathBuf> {
        match *self {}
    }

    pub(super) fn act(&self, _: Act) -> Result<Status> {
        match *self {}
    }

    pub(super) fn peek(&self, _most: usize) -> Result<Option<(PathBuf, Vec<u8>)>> {
        match *self {}
    }
}
