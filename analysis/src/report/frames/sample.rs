//! The frames from which the usual one is learnt.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::Frame;
use crate::report::top::Top;

const SIZE: usize = 101;

/// Chosen by a hash, so that no rhythm in the program lines up with it, and every run picks the same.
#[derive(Clone, Debug)]
pub(crate) struct Sample(Top<(u64, Frame)>);

impl Sample {
    pub(crate) fn new() -> Self {
        Self(Top::new(SIZE))
    }

    pub(crate) fn offer(&mut self, frame: Frame) {
        self.0.offer((FxBuildHasher.hash_one(frame), frame));
    }

    pub(crate) fn frames(&self) -> Vec<Frame> {
        self.0.clone().into_sorted().map(|(_, frame)| frame).collect()
    }
}
