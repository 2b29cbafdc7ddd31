//! Samples as Perfetto's own profiler writes them, so that its flame graph shows them.

use rustc_hash::FxHashMap;

use super::proto::{Callstack, Frame, InternedData, InternedString, Mapping};
use crate::trace::{FunctionId, Trace};
use crate::walk::Sample;

/// A stack has no more than so many of the open calls, the innermost.
const MAX_CALLS: usize = 256;

/// What has an id in the export. Each map has the ids from 1.
#[derive(Default)]
pub(super) struct Stacks<'a> {
    stacks: FxHashMap<Vec<u64>, u64>,
    frames: FxHashMap<&'a str, u64>,
    modules: FxHashMap<&'a str, u64>,
}

fn id_of<Key: std::hash::Hash + Eq>(
    ids: &mut FxHashMap<Key, u64>,
    key: Key,
    if_new: impl FnOnce(&Key, u64),
) -> u64 {
    let next = ids.len() as u64 + 1;
    *ids.entry(key).or_insert_with_key(|key| {
        if_new(key, next);
        next
    })
}

impl<'a> Stacks<'a> {
    /// The id of the stack of a sample in the `open` calls. What that needs and the export lacks is added to `new`.
    pub(super) fn intern(
        &mut self,
        trace: &'a Trace,
        open: &[FunctionId],
        sample: &Sample<'_>,
        new: &mut InternedData,
    ) -> u64 {
        let calls = open[open.len().saturating_sub(MAX_CALLS)..]
            .iter()
            .map(|&id| (&*trace.function(id).name, "traced"));
        let below = sample.below.iter().rev().map(|&id| trace.sampled(id)).map(|it| (&*it.name, &*it.module));
        let frames = calls.chain(below).map(|(name, module)| {
            id_of(&mut self.frames, name, |name, iid| {
                let mapping_id = id_of(&mut self.modules, module, |module, iid| {
                    new.mapping_paths.push(InternedString { iid, text: (*module).to_owned() });
                    new.mappings.push(Mapping { iid, path_string_ids: vec![iid] });
                });
                new.function_names.push(InternedString { iid, text: (*name).to_owned() });
                // Perfetto tells the frames of a module apart by their addresses.
                new.frames.push(Frame { iid, function_name_id: iid, mapping_id, rel_pc: iid });
            })
        });
        let frame_ids: Vec<u64> = frames.collect();
        id_of(&mut self.stacks, frame_ids, |ids, iid| {
            new.callstacks.push(Callstack { iid, frame_ids: ids.clone() })
        })
    }
}
