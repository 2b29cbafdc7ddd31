//! Shared libraries with sleds, however they were linked and whenever they are loaded.

use crate::project::{Project, RECORD, SLEDS};

/// The name and the namespace of each library, and what it is linked with.
const LIBRARIES: [(&str, &str); 3] = [SHARED, OURS, ("symbolic", "-Wl,-Bsymbolic $(flightline link-args)")];
const SHARED: (&str, &str) = ("shared", "-fxray-shared");
const OURS: (&str, &str) = ("ours", "$(flightline link-args)");
/// This one does not tell the runtime that it has been loaded.
const PLAIN: (&str, &str) = ("plain", "");

fn build_library(project: &Project, (name, arguments): (&str, &str)) {
    project.build(&format!(
        "clang++-22 {SLEDS} -fPIC -shared -DNAME={name} library.cpp -o lib{name}.so {arguments}"
    ));
}

/// Every library, and `host.o`.
fn libraries() -> Project {
    let project = Project::new();
    LIBRARIES.into_iter().for_each(|library| build_library(&project, library));
    project
        .build(&format!("clang++-22 {SLEDS} -c host.cpp; clang++-22 host.o -o host $(flightline link-args)"));
    project
}

/// The outline of the host's `use` of a library.
fn used(name: &str) -> String {
    let (leaf, thrower) = (format!("{name}::leaf(long){{}}"), format!("{name}::thrower(){{}}"));
    format!(
        "use{{library_work{{{leaf} {leaf}}} library_throw{{{thrower}}} \"host caught\" \
         library_catch{{host_throw{{}} \"library caught\"}} host_leaf{{}}}}"
    )
}

/// Without the calls of the libraries' constructors, which may run before recording starts or the sleds are patched.
fn outline_after_loading(project: &Project, command: &str) -> String {
    let outline = project.run(RECORD, command).outline();
    let names = LIBRARIES.iter().chain([&PLAIN]).map(|(name, _)| name);
    names.fold(outline, |outline, name| outline.replace(&format!("{name}::load(){{}} "), ""))
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn libraries_are_traced_whether_linked_or_loaded() {
    let project = libraries();
    build_library(&project, PLAIN);
    for (name, _) in LIBRARIES.into_iter().chain([PLAIN]) {
        let library = format!("-Wl,--no-as-needed,-rpath,'$ORIGIN' -L. -l{name}");
        project.build(&format!("clang++-22 host.o -o linked {library} $(flightline link-args)"));
        assert_eq!(outline_after_loading(&project, "linked linked"), used(name));
    }
    let twice = || LIBRARIES.iter().chain(&LIBRARIES).map(|(name, _)| name);
    let paths: String = twice().map(|name| format!(" ../lib{name}.so")).collect();
    let expected: Vec<String> = twice().map(|name| used(name)).collect();
    assert_eq!(outline_after_loading(&project, &format!("host in_turn {paths}")), expected.join(" "));
    let only_the_host = r#"use{"host caught" host_throw{} "library caught" host_leaf{}}"#;
    assert_eq!(project.run(RECORD, "host in_turn ../libplain.so").outline(), only_the_host);
    assert_eq!(project.run("", "host before_recording ../libplain.so").outline(), used("plain"));
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn libraries_come_and_go_while_threads_run_and_the_budget_patches() {
    let project = libraries();
    let paths: String = LIBRARIES.map(|(name, _)| format!(" ../lib{name}.so")).concat();
    let run = project.run("FLIGHTLINE=1 FLIGHTLINE_OUTPUT=t.xray", &format!("host at_once {paths}"));
    let info = run.report("info t.xray");
    assert_eq!(info["complete"], true, "{info}");
    let mutings = info["files"][0]["mutings"].as_array().unwrap();
    for (name, _) in LIBRARIES {
        assert!(
            mutings.iter().any(|muting| muting["name"] == format!("{name}::leaf(long)")),
            "{name}: {info}"
        );
    }
    assert_eq!(run.counts("t.xray")["library_work"], 20 * LIBRARIES.len() as u64);
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn a_library_with_the_runtime_is_traced_in_a_program_without() {
    let project = Project::new();
    build_library(&project, OURS);
    project.build("clang++-22 -O2 host.cpp -o host -DWITHOUT_RUNTIME");
    let counts = project.run(RECORD, "host in_turn ../libours.so").counts("t.xray");
    assert_eq!([counts["ours::load()"], counts["ours::leaf(long)"], counts["library_catch"]], [1, 2, 1]);

    build_library(&project, SHARED);
    let refused = project.run_to_any_end(RECORD, "host in_turn ../libshared.so").stderr;
    assert!(refused.contains("undefined symbol") && refused.contains("xray"), "{refused}");
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn objects_have_the_ids_that_clangs_runtime_gives_them() {
    let project = Project::new();
    build_library(&project, SHARED);
    project
        .build(&format!("clang++-22 {SLEDS} -c host.cpp; clang++-22 host.o -o ours $(flightline link-args)"));
    project.build("clang++-22 -fxray-instrument -rdynamic host.o -o theirs");
    let [ours, theirs] =
        ["ours", "theirs"].map(|host| project.run("", &format!("{host} objects ../libshared.so")).stdout);
    assert!(theirs.contains("library_work"), "{theirs}");
    assert_eq!(ours, theirs);
}
