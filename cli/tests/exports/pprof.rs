//! `convert -f pprof`, as Go's own tool reads it.

use crate::samples;
use crate::support::Folder;

/// Each function with its own and its cumulative figure.
fn top(folder: &Folder, options: &str) -> Vec<String> {
    let report =
        folder.stdout(&format!("go tool pprof -top -symbolize=none -nodefraction=0 {options} out.pb.gz"));
    let rows = report.lines().skip_while(|line| !line.contains("flat%")).skip(1);
    let cells = rows.map(|row| Vec::from_iter(row.split_whitespace()));
    cells.map(|cells| format!("{} {} {}", cells[5], cells[0], cells[3])).collect()
}

#[test]
#[ignore = "needs Go: run `cargo xtask test`"]
fn samples_calls_and_allocations_each_have_their_figures() {
    let folder = Folder::with(samples::with_inside().bytes());
    folder.stdout("flightline convert -f pprof -o out.pb.gz t.xray");
    let on_cpu =
        ["[kernel] 12ms 12ms", "memcmp 10ms 10ms", "outer 8ms 30ms", "compare 0 10ms", "inner 0 12ms"];
    assert_eq!(top(&folder, ""), on_cpu);
    assert_eq!(top(&folder, "-sample_index=samples")[0], "[kernel] 12 12");
    assert_eq!(top(&folder, "-sample_index=traced"), ["outer 18ms 30ms", "inner 12ms 12ms"]);
    assert_eq!(top(&folder, "-sample_index=alloc_objects"), ["inner 4 4", "outer 3 7"]);
    assert_eq!(top(&folder, "-sample_index=alloc_space -unit=B"), ["inner 1000B 1000B", "outer 100B 1100B"]);
}

#[test]
#[ignore = "needs Go: run `cargo xtask test`"]
fn a_trace_without_samples_gives_its_traced_time() {
    let mut trace = crate::testing::TraceBuilder::new();
    trace.script("main>0 work>100 work<700 main<900");
    let folder = Folder::with(trace.bytes());
    folder.stdout("flightline convert -f pprof -o out.pb.gz t.xray");
    assert_eq!(top(&folder, ""), ["work 600ns 600ns", "main 300ns 900ns"]);
}
