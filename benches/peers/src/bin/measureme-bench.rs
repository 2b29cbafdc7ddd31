//! measureme with its wall-time counter, writing a file. It has no switch, so off is an absent profiler. It waits for
//! its file and never drops an event.

use std::sync::OnceLock;

use measureme::{EventId, EventIdBuilder, Profiler, StringId, TimingGuard};
use peers::{Tracer, tree, work};

static PROFILER: OnceLock<(Profiler, StringId)> = OnceLock::new();

#[inline(always)]
fn interval(id: impl FnOnce(&Profiler, StringId) -> EventId) -> Option<TimingGuard<'static>> {
    PROFILER
        .get()
        .map(|(profiler, name)| profiler.start_recording_interval_event(*name, id(profiler, *name), 0))
}

struct Measureme;

tree!({
    static NAME: OnceLock<StringId> = OnceLock::new();
    let _span =
        interval(|profiler, _| EventId::from_label(*NAME.get_or_init(|| profiler.alloc_string("node"))));
});

impl Tracer for Measureme {
    type Session = ();
    const TREE: &tree::Nodes = &NODES;

    fn start(on: bool) {
        if on {
            let profiler = Profiler::new("trace").expect("the file is created");
            let name = profiler.alloc_string("leaf");
            PROFILER.get_or_init(|| (profiler, name));
        }
    }

    fn finish((): (), _made: u64) -> Option<u64> {
        None
    }

    #[inline(never)]
    fn leaf(x: u64) -> u64 {
        let _span = interval(|_, name| EventId::from_label(name));
        work(x)
    }

    #[inline(never)]
    fn mark(x: u64) -> u64 {
        if let Some((profiler, name)) = PROFILER.get() {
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
}

pub(crate) fn main() {
    peers::main::<Measureme>();
}
