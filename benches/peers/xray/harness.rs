//! clang's XRay in flight data recorder mode, with its default ring. The traced functions are in `calls.cpp`.
//!
//! XRay knows no tasks, so a poll is one call of a traced function, as the resumption of a C++ coroutine would be.

use std::fs;

use flightline_format::{Header, Record};
use peers::{Kept, Load, Tracer, polled};

unsafe extern "C" {
    safe fn start_xray() -> bool;
    safe fn flush_xray() -> bool;

    safe fn traced_leaf(x: u64) -> u64;
    safe fn traced_mark(x: u64) -> u64;
    safe fn traced_with_argument(x: u64) -> u64;
    safe fn traced_tree(calls: u64);
}

struct XRay;

impl Tracer for XRay {
    type Session = ();

    fn start(_load: Load) {
        // `host.cpp` says why. The figure would only scale a report.
        fs::write("tsc_freq_khz", "2000000\n").expect("the frequency is written");
        assert!(start_xray(), "XRay does not start");
    }

    /// XRay counts neither what it overwrites nor what it loses when it has no buffer.
    fn finish((): (), _load: Load, _made: u64) -> Kept {
        assert!(flush_xray(), "XRay does not flush");
        let mut files = fs::read_dir(".").expect("the folder is there").flatten();
        let trace = files.find(|file| file.file_name().as_encoded_bytes().starts_with(b"xray-log."));
        let trace = fs::read(trace.expect("XRay has written a trace").path()).expect("the trace is readable");
        Kept::Recent { count: count_calls_and_marks(&trace), dropped: None }
    }

    /// Rust would call it through a pointer, which shows in a call that costs as little as one that is off.
    #[inline(always)]
    fn leaf(x: u64) -> u64 {
        #[cfg(target_arch = "x86_64")]
        {
            let result;
            // SAFETY: this is the C calling convention for a function from one integer to another.
            unsafe {
                std::arch::asm!("call {}", sym traced_leaf, in("rdi") x, out("rax") result, clobber_abi("C"))
            };
            result
        }
        #[cfg(not(target_arch = "x86_64"))]
        traced_leaf(x)
    }

    #[inline(always)]
    fn mark(x: u64) -> u64 {
        traced_mark(x)
    }

    /// XRay records only the first argument, and only an integer.
    #[inline(always)]
    fn with_arguments(x: u64, _text: &str) -> u64 {
        traced_with_argument(x)
    }

    fn tree(calls: u64) {
        traced_tree(calls);
    }

    fn future() -> impl Future<Output = u64> {
        polled(Self::leaf)
    }
}

fn count_calls_and_marks(trace: &[u8]) -> u64 {
    let version = Header::decode(trace).expect("the trace has a header").version;
    let (mut records, mut count) = (&trace[Header::SIZE..], 0);
    while !records.is_empty() {
        let (record, size) = Record::decode(records, version).expect("the trace is whole");
        count += match record {
            Record::Function(call) => u64::from(call.kind.is_entry()),
            Record::Custom { .. } => 1,
            _ => 0,
        };
        records = &records[size..];
    }
    count
}

#[unsafe(no_mangle)]
extern "C" fn run_benchmark() {
    peers::main::<XRay>();
}
