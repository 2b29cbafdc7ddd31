//! measureme with its wall-time counter, writing a file. It has no switch, so off is an absent profiler.

use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use measureme::file_header::{FILE_HEADER_SIZE, strip_file_header};
use measureme::{EventId, EventIdBuilder, PageTag, Profiler, RawEvent, StringId, TimingGuard};
use peers::{Kept, Load, Tracer, scoped_polls, tree, work};

const OUTPUT: &str = "trace.mm_profdata";

/// Only dropping a profiler flushes it, so it cannot live in a static itself. Relaxed: this is set before the measuring
/// threads are spawned, and cleared after they are joined.
static PROFILER: AtomicPtr<(Profiler, StringId)> = AtomicPtr::new(null_mut());

#[inline(always)]
fn profiler() -> Option<&'static (Profiler, StringId)> {
    // SAFETY: it is null or a live box. No reference outlasts a traced call, and none runs during `finish`.
    unsafe { PROFILER.load(Relaxed).as_ref() }
}

#[inline(always)]
fn interval(id: impl FnOnce(&Profiler, StringId) -> EventId) -> Option<TimingGuard<'static>> {
    profiler().map(|(profiler, name)| profiler.start_recording_interval_event(*name, id(profiler, *name), 0))
}

struct Measureme;

impl Tracer for Measureme {
    type Session = ();

    fn start(_load: Load) {
        let profiler = Profiler::new(OUTPUT).expect("the file is created");
        let name = profiler.alloc_string("leaf");
        PROFILER.store(Box::into_raw(Box::new((profiler, name))), Relaxed);
    }

    fn finish((): (), _load: Load, _made: u64) -> Kept {
        // SAFETY: the harness calls this once, after `start` has made the box and all traced calls have returned.
        drop(unsafe { Box::from_raw(PROFILER.swap(null_mut(), Relaxed)) });
        let file = std::fs::read(OUTPUT).expect("the trace is written");
        let events = &measureme::split_streams(strip_file_header(&file))[&PageTag::Events];
        Kept::All(((events.len() - FILE_HEADER_SIZE) / size_of::<RawEvent>()) as u64)
    }

    #[inline(never)]
    fn leaf(x: u64) -> u64 {
        let _span = interval(|_, name| EventId::from_label(name));
        work(x)
    }

    #[inline(never)]
    fn mark(x: u64) -> u64 {
        if let Some((profiler, name)) = profiler() {
            profiler.record_instant_event(*name, EventId::from_label(*name), 0);
        }
        work(x)
    }

    #[inline(never)]
    fn with_arguments(x: u64, text: &str) -> u64 {
        let _span = interval(|profiler, name| {
            let arguments = [profiler.alloc_string(x.to_string().as_str()), profiler.alloc_string(text)];
            EventIdBuilder::new(profiler).from_label_and_args(name, &arguments)
        });
        work(x)
    }

    tree!({
        static NAME: OnceLock<StringId> = OnceLock::new();
        let _span =
            interval(|profiler, _| EventId::from_label(*NAME.get_or_init(|| profiler.alloc_string("node"))));
    });

    fn future() -> impl Future<Output = u64> {
        scoped_polls(|| interval(|_, name| EventId::from_label(name)))
    }
}

pub(crate) fn main() {
    peers::main::<Measureme>();
}
