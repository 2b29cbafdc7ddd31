//! Joins what was found in two neighbouring parts of a file.

use super::{Contents, ScannedBlock, ThreadContents};
use crate::trace::Problem;

impl Contents {
    /// Adds what was found in the next bytes of the same trace, of which none were skipped.
    pub(in crate::trace) fn append(&mut self, later: Self) {
        // It names every field, so that a new one cannot be forgotten.
        let Self {
            threads,
            called,
            mut symbols,
            mut sites,
            mut sampled,
            sampling,
            has_allocations,
            process,
            has_other_process,
            clock,
            clock_ticks,
            last_task_end,
            end,
            settings,
            triggers,
            mutings,
            losses,
            has_named_arguments,
            version,
            problems,
            thread_index: _,
            next_trace: _,
            damaged_places: _,
            epoch: _,
            stepped_back: _,
        } = later;
        for thread in threads {
            let index = self.thread(thread.pid, thread.xray_tid);
            self.threads[index].append(thread, self.epoch);
        }
        called.iter().for_each(|id| _ = self.called.insert(id));
        self.symbols.append(&mut symbols);
        self.sites.append(&mut sites);
        self.sampled.append(&mut sampled);
        self.sampling.add(&sampling);
        self.has_allocations |= has_allocations;
        process.into_iter().for_each(|process| self.set_process(process));
        self.has_other_process |= has_other_process;
        self.clock = self.clock.or(clock);
        self.clock_ticks.extend(clock_ticks);
        self.last_task_end = self.last_task_end.max(last_task_end);
        self.end = end.or(self.end);
        self.settings.extend(settings);
        self.triggers.extend(triggers);
        self.mutings.extend(mutings);
        losses.into_iter().for_each(|loss| loss.add_to(&mut self.losses));
        self.has_named_arguments |= has_named_arguments;
        self.version = self.version.or(version);
        for (offset, problem) in problems.into_iter().filter_map(|(offset, problem)| Some((offset?, problem)))
        {
            if matches!(problem, Problem::TimeStepsBack) {
                self.step_back(offset)
            } else {
                self.damage(offset, problem)
            }
        }
    }
}

impl ThreadContents {
    /// Adds the same thread's later blocks, which are all of one `epoch`.
    fn append(&mut self, later: Self, epoch: u32) {
        let Self {
            os_tid,
            name,
            blocks,
            covered,
            ends_others_work,
            has_clipped_calls,
            tally,
            pid: _,
            xray_tid: _,
        } = later;
        if os_tid.is_some() {
            (self.os_tid, self.name) = (os_tid, name);
        }
        self.covered.extend(covered.into_iter().map(|(blocks, span)| (self.blocks.len() + blocks, span)));
        self.blocks.extend(blocks.into_iter().map(|block| ScannedBlock { epoch, ..block }));
        self.ends_others_work |= ends_others_work;
        self.has_clipped_calls |= has_clipped_calls;
        self.tally.add(&tally);
    }
}
