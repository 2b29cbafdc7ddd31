//! Samples and allocations of a program that was not edited.

use serde_json::{Value, json};

use crate::project::Project;

const ALLOCATING: &str = r#"
    #[inline(never)] fn boxes() { for _ in 0..1000 { std::hint::black_box(Box::new(1u64)); } }
    fn main() { boxes(); std::thread::spawn(boxes).join().unwrap(); }
    #[test] fn twice() { main() }
"#;

const OWN_ALLOCATOR: &str = "#[global_allocator] static OWN: std::alloc::System = std::alloc::System;\n";

fn row(project: &Project, report: &str, list: &str, name: &str) -> Value {
    let report: Value =
        serde_json::from_str(&project.run(&format!("flightline {report} --format json")).stdout).unwrap();
    report[list]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("{report}"))
        .clone()
}

fn allocated_by_boxes(project: &Project, traces: &str) -> Value {
    let row = row(project, &format!("account {traces}"), "functions", "app::boxes");
    json!([row["allocations"], row["allocated_bytes"]])
}

#[test]
fn allocations_are_counted_in_any_profile_and_in_tests() {
    for config in
        ["", "[profile.release]\nlto = \"fat\"\npanic = \"abort\"\n", "[profile.release]\nlto = \"thin\"\n"]
    {
        let project = Project::new();
        project.write(".cargo/config.toml", config);
        project.write("app/src/main.rs", ALLOCATING);
        let run = "FLIGHTLINE_BUDGET=none FLIGHTLINE_COUNTERS=allocations cargo flightline";
        let output = project.run(&format!("{run} run -o t.xray && {run} test -p app --release -o tests"));
        assert!(!output.stderr.contains("warning"), "{}", output.stderr);
        for traces in ["t.xray", "tests"] {
            assert_eq!(allocated_by_boxes(&project, traces), json!([2000, 16_000]), "{config}{traces}");
        }
    }
}

#[test]
fn a_program_keeps_its_own_allocator_and_is_told_how_to_count() {
    for owner in ["app/src/main.rs", "engine/src/lib.rs"] {
        let project = Project::new();
        project.write("app/src/main.rs", &format!("use engine as _;{ALLOCATING}"));
        project.append(owner, OWN_ALLOCATOR);
        let report = project.run("FLIGHTLINE_COUNTERS=allocations cargo flightline run -o t.xray").stderr;
        assert!(report.contains("flightline::Allocator") && !report.contains("error"), "{report}");
        assert_eq!(allocated_by_boxes(&project, "t.xray"), json!([null, null]));
    }
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn a_muted_function_gets_its_time_back_with_its_callers() {
    let project = Project::new();
    let program = r#"
        use std::hint::black_box;
        #[inline(never)] fn leaf(mut number: u64) -> u64 { for _ in 0..50 { number = black_box(number * 3 + 1) } number }
        #[inline(never)] fn middle(number: u64) -> u64 { black_box(leaf(number)) + 1 }
        #[inline(never)] fn upper(number: u64) -> u64 { black_box(middle(number)) + 1 }
        #[inline(never)] fn outer() { for number in 0..10_000_000 { black_box(upper(number)); } }
        fn main() { outer(); black_box(()); }"#;
    project.write("app/src/main.rs", program);
    let report =
        project.run("FLIGHTLINE_FILTER=-app::upper,-app::middle cargo flightline run -o t.xray").stderr;
    assert!(report.contains("Partial functions on the CPU"), "{report}");
    let all = row(&project, "hotspots t.xray", "functions", "app::outer")["total_samples"].as_u64().unwrap();
    assert!(row(&project, "account t.xray", "estimates", "app::leaf")["samples"].as_u64().unwrap() > all / 2);
    let outer = row(&project, "slowest t.xray --of outer", "calls", "app::outer");
    let names = outer["sampled"]["callees"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    assert_eq!(Vec::from_iter(names.take(3)), ["app::upper", "app::middle", "app::leaf"], "{outer}");
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn a_thread_that_keeps_switching_is_sampled_only_if_asked() {
    let project = Project::new();
    let program = r#"
        fn main() {
            let ((ask, asked), (answer, answered)) = (std::sync::mpsc::channel(), std::sync::mpsc::channel());
            std::thread::spawn(move || asked.into_iter().try_for_each(|number: u64| answer.send(engine::step(number))));
            for number in 0..30_000 { ask.send(number).unwrap(); answered.recv().unwrap(); }
        }"#;
    project.write("app/src/main.rs", program);
    for (mode, sample, gives_up) in [("stream", "", true), ("flight", "", true), ("stream", "on", false)] {
        let settings =
            format!("FLIGHTLINE={mode} FLIGHTLINE_SAMPLE={sample} FLIGHTLINE_OUTPUT={mode}{sample}/");
        let record = format!("mkdir {mode}{sample} && {settings} taskset -c 0 \"$(cargo flightline build)\"");
        let notes = project.run(&format!("{record} && flightline hotspots {mode}{sample}")).stderr;
        assert_eq!(notes.contains("FLIGHTLINE_SAMPLE=on samples it anyway"), gives_up, "{notes}");
    }
}

#[test]
fn a_loaded_librarys_allocations_are_in_the_executables_trace() {
    let project = Project::new();
    project.package("engine", "[lib]\ncrate-type = [\"cdylib\"]\n");
    project.write(
        "engine/src/lib.rs",
        &format!("{ALLOCATING} #[unsafe(no_mangle)] extern \"C\" fn work() {{ boxes(); }}")
            .replace("fn main", "pub fn main"),
    );
    project.package("app", "");
    let host = r#"
        unsafe extern "C" { fn dlopen(path: *const i8, how: i32) -> usize; fn dlsym(of: usize, name: *const i8) -> extern "C" fn(); }
        fn main() { unsafe { dlsym(dlopen(c"libengine.so".as_ptr(), 2), c"work".as_ptr())() } }"#;
    project.write("app/src/main.rs", host);
    project.run("cargo flightline build && FLIGHTLINE_COUNTERS=allocations cargo flightline run -o t.xray");
    assert_eq!(row(&project, "account t.xray", "functions", "engine::boxes")["allocations"], 1000);
}
