//! `cargo flightline`, on projects that know nothing of Flightline. `tests/sleds` has what the runtime does with sleds.

#![cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]

mod inside;
mod project;

use self::project::Project;

const BUILD_AND_RECORD: &str =
    r#"cp "$(cargo flightline build)" alone && FLIGHTLINE=1 FLIGHTLINE_OUTPUT=t.xray ./alone"#;

#[test]
fn run_says_where_the_time_went_and_how_to_open_the_timeline() {
    let project = Project::new();
    let output = project.run("cargo flightline run -- 'a b' --release");
    assert_eq!(output.stdout, "60 [\"a b\", \"--release\"] optimised=true\n");
    assert!(
        output.stderr.contains("engine::step") && !output.stderr.contains("warning"),
        "{}",
        output.stderr
    );
    let (_, trace) = output.stderr.trim_end().rsplit_once("flightline view ").unwrap();
    assert!(trace.starts_with("app.") && trace.ends_with(".xray"), "{trace}");
    project.assert_traced(trace);

    let output =
        project.attempt("cd engine && cargo flightline run -o \"it's.xray\" -p app --profile dev fail");
    assert_eq!((output.code, &*output.stdout), (Some(7), "60 [\"fail\"] optimised=false\n"));
    project.assert_traced(&format!(
        "engine/{}",
        output.stderr.trim_end().rsplit_once("flightline view ").unwrap().1
    ));
}

#[test]
fn the_report_says_what_its_table_cannot_show() {
    let project = Project::new();
    let program = r#"
        #[inline(never)] fn pause() { std::thread::sleep(std::time::Duration::from_millis(50)); std::hint::black_box(()); }
        #[inline(never)] fn stays(exits: bool) {
            std::thread::sleep(std::time::Duration::from_millis(500));
            if exits { std::process::exit(engine::step(0) as i32) } else { std::process::abort() }
        }
        fn main() {
            match std::env::args().nth(1).unwrap().as_str() {
                "slow" => pause(),
                "abort" => stays(false),
                "exit" => stays(true),
                _ => (0..300_000_000).for_each(|number| _ = engine::step(number)),
            }
        }"#;
    project.write("app/src/main.rs", program);
    for (line, expected) in [
        ("cargo flightline run abort", &["ended by SIGABRT (app.", "from the last event to the end"][..]),
        ("cargo flightline run exit", &["of it in app::stays"]),
        ("cargo flightline run hot", &["muted 1 function", "record with FLIGHTLINE_BUDGET=none"]),
        (
            "FLIGHTLINE=flight FLIGHTLINE_TRIGGER='app::pause>20ms' cargo flightline run -o t.xray slow",
            &["app::pause took", "(t.1.xray)"],
        ),
        ("FLIGHTLINE_FILTER=pause cargo flightline run slow", &["matched nothing", "such as app::main"]),
    ] {
        let report = project.attempt(&format!("ulimit -c 0; {line}")).stderr;
        assert!(expected.iter().all(|part| report.contains(part)), "{line}: {report}");
    }
    let report = project.run("FLIGHTLINE_FILTER='app::*,<app::*' cargo flightline run slow").stderr;
    assert!(
        report.contains("app::pause") && !report.contains("matched nothing") && !report.contains("note:"),
        "{report}"
    );
}

#[test]
fn the_ordinary_build_and_the_source_are_left_alone() {
    for config in ["", "[build]\ntarget-dir = \"out\"\nbuild-dir = \"between\"\n"] {
        let project = Project::new();
        project.write(".cargo/config.toml", config);
        let state =
            "find . -type f ! -path '*/flightline/*' ! -name .rustc_info.json -printf '%p %s %T@\\n' | sort";
        let before = project.run(&format!("cargo build --release && {state}")).stdout;
        assert_eq!(project.run(&format!("cargo flightline build >&2 && {state}")).stdout, before);
        let again = project.run("cargo build --release && cargo flightline build").stderr;
        assert!(!again.contains("Compiling"), "{again}");
    }
}

#[test]
fn an_executable_stands_alone_and_is_off_until_asked() {
    let project = Project::new();
    project.run(
        r#"cp "$(cargo flightline build --target-dir out)" alone && strip alone && rm -r out app engine"#,
    );
    assert_eq!(project.run("./alone && ls").stdout, "60 [] optimised=true\nCargo.lock\nCargo.toml\nalone\n");
    project.run("FLIGHTLINE=1 FLIGHTLINE_OUTPUT=t.xray ./alone && rm alone");
    project.assert_traced("t.xray");
}

#[test]
fn any_profile_and_linker_gives_the_same_calls() {
    let settings = [
        "[profile.release]\nlto = \"fat\"\nstrip = true\npanic = \"abort\"\ncodegen-units = 1\n",
        "[profile.release]\nlto = \"thin\"\nopt-level = \"s\"\ndebug = true\nstrip = true\nsplit-debuginfo = \"packed\"\n",
        "[build]\nrustflags = [\"-C\", \"link-arg=-s\", \"-Clink-arg=-fuse-ld=bfd\"]\n",
        "[build]\nrustflags = [\"-Ctarget-feature=+crt-static\", \"-Crelocation-model=static\"]\n",
        "[build]\nrustflags = [\"-Ctarget-feature=+crt-static\", \"-Clink-arg=-fuse-ld=bfd\"]\n",
        "[build]\nrustflags = [\"-Clink-args=-Wl,-s\", \"-Ctarget-cpu=native\"]\ntarget = \"x86_64-unknown-linux-gnu\"\n",
    ];
    for config in settings {
        let project = Project::new();
        project.write(".cargo/config.toml", config);
        let output = project.run(BUILD_AND_RECORD);
        assert!(!output.stderr.contains("warning"), "{config}{}", output.stderr);
        project.assert_traced("t.xray");
        project.attempt("FLIGHTLINE=1 FLIGHTLINE_OUTPUT=panic.xray ./alone panic");
        project.assert_traced("panic.xray");
        let functions = project.run("flightline account --format csv t.xray").stdout;
        assert_eq!(
            functions.contains("engine/src/lib.rs\",6,"),
            config.contains("debug"),
            "{config}{functions}"
        );
    }
}

#[test]
fn the_users_flags_wrapper_and_runner_still_apply() {
    let project = Project::new();
    project.append("engine/src/lib.rs", "#[cfg(not(wanted))]\ncompile_error!(\"the flag was lost\");\n");
    project.script("wrap", r#"echo "$@" >> "$0.log"; exec "$@""#);
    project.script("runner", r#"echo through the runner; exec "$@""#);
    let config = "build.rustc-wrapper = './wrap'\n[target.'cfg(unix)']\nrustflags = ['--cfg=wanted']\nrunner = './runner'\n";
    project.write(".cargo/config.toml", config);
    assert!(project.run("cargo flightline run -o t.xray").stdout.starts_with("through the runner\n"));
    project.assert_traced("t.xray");
    project.run("grep -e '--crate-name engine' wrap.log && rm -r wrap.log .cargo target");
    project.run(r#"RUSTFLAGS='--cfg wanted' RUSTC_WRAPPER="$PWD/wrap" cargo flightline run -o t.xray"#);
    project.assert_traced("t.xray");
    project.run("grep -e '--crate-name engine' wrap.log");
}

#[test]
fn build_scripts_and_macros_get_no_sleds_and_no_unstable_compiler() {
    let project = Project::new();
    project.write(
        "engine/build.rs",
        r##"use std::{env::var, process::Command};
        fn main() {
            let probe = var("OUT_DIR").unwrap() + "/probe.rs";
            std::fs::write(&probe, "#![feature(never_type)]").unwrap();
            let accepts = |line: &[String]| {
                let words = ["--crate-name", "probe", "--crate-type", "lib", "--target", &var("TARGET").unwrap()];
                let mut rustc = Command::new(&line[0]);
                rustc.args(&line[1..]).args(words).args(["--emit=metadata=-", &probe]).output().unwrap().status.success()
            };
            let line = ["RUSTC_WRAPPER", "RUSTC"].map(|name| var(name).unwrap());
            assert!(accepts(&line) == accepts(&line[1..]) && var("RUSTC_BOOTSTRAP").is_err());
        }"##,
    );
    project.package("derive", "[lib]\nproc-macro = true\n[dependencies]\nengine.path = \"../engine\"\n");
    let source = r#"#[proc_macro] pub fn nothing(it: proc_macro::TokenStream) -> proc_macro::TokenStream {
        println!("from a macro {}", engine::step(1)); it }"#;
    project.write("derive/src/lib.rs", source);
    project.append("app/Cargo.toml", "derive.path = \"../derive\"\n");
    project.append("app/src/main.rs", "derive::nothing!();\n");
    project.run(BUILD_AND_RECORD);
    project.run("touch engine/build.rs && mkdir traces && cargo flightline run -o traces");
    project.assert_traced("traces");
    project.run("ls target/flightline/release/deps/libderive*.so && ! grep -r xray_instr_map target/flightline/release");
}

#[test]
fn tests_and_benchmarks_are_recorded_and_their_status_is_kept() {
    let project = Project::new();
    project.append("engine/Cargo.toml", "[[bench]]\nname = \"speed\"\nharness = false\n");
    project.write("engine/benches/speed.rs", "fn main() { engine::twin(1); }");
    project.write(
        "app/tests/outside.rs",
        r#"#[test] fn is_quiet() {
            assert!(std::process::Command::new(env!("CARGO_BIN_EXE_app")).output().unwrap().stderr.is_empty());
        }
        #[test] #[ignore] fn fails() { assert_eq!(engine::step(1), 0); }"#,
    );
    let output = project.run("mkdir failed && cargo flightline test --workspace -o all/");
    assert!(output.stdout.contains("engine/src/lib.rs - step"), "{}", output.stdout);
    assert_eq!(project.counts("all")["engine::step"], 5 + 1);

    assert_eq!(project.attempt("cargo flightline test -o failed fails -- --ignored").code, Some(101));
    assert_eq!(project.counts("failed")["engine::step"], 1);

    project.run("FLIGHTLINE_OUTPUT=speed.xray cargo flightline bench --bench speed");
    assert_eq!(project.counts("speed.xray")["engine::twin"], 1);
}

#[test]
fn build_prints_every_executable_or_cargos_own_json() {
    let project = Project::new();
    project.write("app/examples/an-example.rs", "fn main() {}");
    let printed = project.run("cargo flightline build --bins --examples --message-format short").stdout;
    let mut paths: Vec<_> = printed.lines().collect();
    paths.sort_unstable();
    let folder = project.path("target/flightline/x86_64-unknown-linux-gnu/release");
    assert_eq!(paths, ["app", "examples/an-example"].map(|name| folder.join(name).display().to_string()));
    let json = project.run("cargo flightline build --message-format=json").stdout;
    assert!(json.ends_with("{\"reason\":\"build-finished\",\"success\":true}\n"), "{json}");
}

#[test]
fn a_shared_library_is_traced_in_a_host_with_or_without_sleds() {
    let project = Project::new();
    project.append("engine/Cargo.toml", "[lib]\ncrate-type = [\"cdylib\", \"rlib\"]\n");
    project
        .append("engine/src/lib.rs", "#[unsafe(no_mangle)] extern \"C\" fn enter() -> u64 { step(1) + 1 }\n");
    let host = r#"unsafe extern "C" {
            fn dlopen(path: *const i8, flags: i32) -> usize;
            fn dlsym(library: usize, name: *const i8) -> extern "C" fn() -> u64;
        }
        fn main() {
            let path = c"target/flightline/x86_64-unknown-linux-gnu/release/libengine.so";
            assert_eq!(unsafe { dlsym(dlopen(path.as_ptr(), 2), c"enter".as_ptr())() }, 4);
        }"#;
    project.write("app/src/main.rs", host);
    project.run("mkdir with without && cargo flightline build && cargo flightline run -o with");
    project.run("flightline record -o without -- cargo run");
    for traces in ["with", "without"] {
        let counts = project.counts(traces);
        assert_eq!(
            (counts["enter"], counts["engine::step"], counts.contains_key("app::main")),
            (1, 1, traces == "with")
        );
        assert_eq!(project.run(&format!("ls {traces}/*.xray")).stdout.lines().count(), 1);
    }
}

#[test]
fn each_obstacle_gets_one_message() {
    let project = Project::new();
    project.script("old-rustc", "echo 'error: unknown unstable option: `instrument-xray`' >&2; exit 1");
    let cases = [
        (
            "cargo flightline run --target aarch64-unknown-linux-gnu",
            "only on x86-64 Linux with glibc, and the target is aarch64",
        ),
        ("CARGO_BUILD_TARGET=wasm32-wasip1 cargo flightline test", "the target is wasm32-wasip1"),
        (
            "RUSTC=./old-rustc cargo flightline build",
            "cannot leave sleds with -Zinstrument-xray=always (unknown unstable option",
        ),
        ("cargo flightline run -o no/t.xray", "its directory does not exist"),
        ("cargo flightline run --manifest-path no/Cargo.toml", "`no/Cargo.toml` does not exist"),
    ];
    for (line, message) in cases {
        let output = project.attempt(line);
        assert!(
            output.stderr.contains(message) && output.stderr.lines().count() == 1,
            "{line}: {}",
            output.stderr
        );
        assert_eq!(output.code, Some(1));
    }
    for line in [
        "cargo flightline",
        "cargo flightline check",
        "cargo flightline -o t run",
        "cargo flightline build -o t.xray",
    ] {
        assert_eq!(project.attempt(line).code, Some(2), "{line}");
    }
    assert!(project.run("cargo flightline run --help").stdout.contains("unstable option"));

    project.append("app/src/main.rs", "not Rust");
    let output = project.attempt("cargo flightline run");
    assert!(output.code == Some(101) && !output.stderr.contains("trace"), "{}", output.stderr);
}

#[test]
fn a_compiler_that_has_renamed_the_option_is_asked_by_its_new_name() {
    let project = Project::new();
    let renames = r#"for word; do shift; case $word in
        -Zinstrument-xray=*) exit 1;;
        -Zinstrument-function=xray) ;;
        -Zinstrument-xray-opts=*) set -- "$@" "-Zinstrument-xray=${word#*=}";;
        *) set -- "$@" "$word";;
        esac; done; exec rustc "$@""#;
    project.script("new-rustc", renames);
    project.run("RUSTC=./new-rustc cargo flightline run -o t.xray");
    project.assert_traced("t.xray");
}
