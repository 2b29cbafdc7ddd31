//! With sleds, a child runs traced code whether or not its author would have that, and so may our own threads.

use crate::project::{Counts, Project, RECORD, Run, SLEDS, counts};

/// The calls in each trace, of which none may have lost anything, the parent's first.
fn counts_by_process(run: &Run) -> Vec<Counts> {
    let mut files = run.files();
    files.sort_by_key(String::len);
    for file in &files {
        let info = run.report(&format!("info {file}"));
        assert!(info["complete"] == true && info["dropped_calls"] == 0, "{file}: {info}");
    }
    files.iter().map(|file| run.counts(file)).collect()
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn no_kind_of_child_is_harmed_or_harms_its_parent() {
    let project = Project::new();
    project.build(&format!("clang-22 {SLEDS} children.c -o children $(flightline link-args)"));
    let (parent, child) = (counts([("in_parent", 2)]), counts([("in_child", 1)]));
    for (scenario, is_traced) in [
        ("with_vfork", false),
        ("with_clone", false),
        ("with_fork", true),
        ("with_fork_and_mark", true),
        ("with_unshare", true),
    ] {
        for more in ["", "FLIGHTLINE_PERSIST=../rings FLIGHTLINE_CONTROL=1"] {
            let run = project.run(&format!("{RECORD} {more}"), &format!("children {scenario}"));
            let expected = [parent.clone(), child.clone()];
            assert_eq!(counts_by_process(&run), expected[..1 + usize::from(is_traced)], "{scenario}");
            assert_eq!(run.stderr.contains("called unshare"), scenario == "with_unshare", "{}", run.stderr);
        }
    }
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn the_runtimes_own_calls_of_the_programs_functions_are_not_in_the_trace() {
    let project = Project::new();
    project.build(&format!("clang-22 {SLEDS} -fno-builtin own_libc.c -o own_libc $(flightline link-args)"));
    assert_eq!(
        counts_by_process(&project.run(RECORD, "own_libc")),
        [counts([("work", 1)]), counts([("work", 1)])]
    );
}
