//! `--inlining`, on real builds of a traced program. The fields of JSON that are named here are released.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;

use crate::support::{Folder, rows, succeed, workspace};

/// Every edge below `app::root`, as its attributes force it.
const EXPECTED: [&str; 17] = [
    "app::always > app::never: no",
    "app::located > app::always: yes",
    "app::root > <app::Circle as app::Draw>::draw: yes",
    "app::root > <app::Square as app::Draw>::draw: no",
    "app::root > app::Queue<_>::get: no",
    "app::root > app::Stack<_>::get: yes",
    "app::root > app::always: yes",
    "app::root > app::both: partly",
    "app::root > app::distant: yes",
    "app::root > app::fickle: yes",
    "app::root > app::hidden: yes",
    "app::root > app::located: no",
    "app::root > app::whole::placed: yes",
    "app::root > chosen name: yes",
    "app::root > phase: unknown",
    "app::task > app::always: yes",
    "app::task > app::never: no",
];

/// Builds the runtime once with feature `off` and once without, and gives the folder of both libraries.
fn runtimes() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("inlining");
        let built = target.join("release");
        for (feature, name) in [("", "libon.rlib"), ("off", "liboff.rlib")] {
            let mut cargo = Command::new(env!("CARGO"));
            cargo.args([
                "build",
                "--release",
                "--package",
                "flightline",
                "--features",
                feature,
                "--target-dir",
            ]);
            cargo.arg(&target).current_dir(workspace()).env("CARGO_PROFILE_RELEASE_DEBUG", "1");
            // What the program inlines of the runtime is optimised with the program.
            cargo.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
            succeed(cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Cembed-bitcode=yes"));
            fs::copy(built.join("libflightline.rlib"), built.join(name)).unwrap();
        }
        built
    })
}

/// Builds the program as `name`, with tracing `on` or `off`.
fn build(folder: &Folder, name: &str, tracing: &str, flags: &str) {
    let named = if flags.contains("--crate-name") { "" } else { "--crate-name app" };
    let mut rustc = folder.command(&format!("rustc --edition 2024 -O {named} inlining.rs -o {name} {flags}"));
    let library = runtimes().join(format!("lib{tracing}.rlib"));
    rustc.args(["-Clink-arg=-Wl,--build-id", "--extern", &format!("flightline={}", library.display()), "-L"]);
    succeed(rustc.arg(runtimes().join("deps")));
}

/// Builds the program as `name`, and records `name.xray`.
fn record(folder: &Folder, name: &str, flags: &str) {
    build(folder, name, "on", flags);
    succeed(
        folder
            .command(&format!("./{name}"))
            .env("FLIGHTLINE", "on")
            .env("FLIGHTLINE_OUTPUT", format!("{name}.xray")),
    );
}

/// The program built with `debug = 1` as `app`, and its trace.
fn recorded() -> Folder {
    let folder = Folder::with_program("inlining.rs");
    record(&folder, "app", "-Cdebuginfo=1");
    folder
}

fn edges(folder: &Folder, arguments: &str) -> BTreeSet<String> {
    fn gather(node: &Value, edges: &mut BTreeSet<String>) {
        for child in node["children"].as_array().unwrap() {
            let [caller, callee, inlined] =
                [&node["name"], &child["name"], &child["inlined"]].map(|it| it.as_str().unwrap());
            edges.insert(format!("{caller} > {callee}: {inlined}"));
            gather(child, edges);
        }
    }
    let mut edges = BTreeSet::new();
    let tree = folder.json(&format!("flightline tree --format json {arguments}"));
    tree["roots"].as_array().unwrap().iter().for_each(|root| gather(root, &mut edges));
    edges
}

#[track_caller]
fn assert_edges(folder: &Folder, arguments: &str, expected: impl IntoIterator<Item = String>) {
    let mut found = edges(folder, arguments);
    // Nothing forces this one, but the binary tells.
    assert!(
        ["yes", "no"].iter().any(|answer| found.remove(&format!("app::executor > app::task: {answer}"))),
        "{found:#?}"
    );
    assert!(found.remove("phase > app::never: no"), "{found:#?}");
    assert_eq!(found, expected.into_iter().collect(), "{arguments}");
}

#[track_caller]
fn assert_body_of_async_fn_is_listed(folder: &Folder, binary: &str) {
    let found = edges(folder, &format!("--from app::task --depth 1 --inlining {binary}"));
    for edge in ["app::task > app::always: yes", "app::task > app::never: no"] {
        assert!(found.contains(edge), "{found:#?}");
    }
}

#[test]
fn each_edge_gets_the_answer_that_its_attributes_force() {
    let folder = recorded();
    record(&folder, "lines", "-Cdebuginfo=line-tables-only -Csymbol-mangling-version=v0");
    record(&folder, "lto", "-Cdebuginfo=line-tables-only -Clto");
    for binary in ["app", "lines", "lto"] {
        assert_edges(&folder, &format!("{binary}.xray --inlining {binary}"), EXPECTED.map(str::to_owned));
        assert_eq!(folder.stderr(&format!("flightline tree {binary}.xray --inlining {binary}")), "");

        let alone = edges(&folder, &format!("--from app::root --inlining {binary}"));
        assert!(
            alone.contains("app::root > app::both: partly")
                && alone.contains("app::root > app::untraced: no"),
            "{alone:#?}"
        );
        let is_runtimes = |edge: &&String| {
            !edge.contains("Weigh")
                && ["flightline", "enter", "is_live"].iter().any(|word| edge.contains(word))
        };
        assert_eq!(alone.iter().find(is_runtimes), None, "{binary}");
        assert!(alone.iter().any(|edge| edge.ends_with("Config as app::Weigh>::weigh: no")), "{alone:#?}");
        // The program drops nothing, so this would be the name of another instantiation.
        assert_eq!(alone.iter().find(|edge| edge.contains("drop_in_place<")), None, "{binary}");
    }
    assert_body_of_async_fn_is_listed(&folder, "app");
    let table = folder.stdout("flightline tree app.xray --inlining app");
    let json = folder.stdout("flightline tree app.xray --inlining app --format json");
    for note in ["into untraced app::untraced", "into untraced app::pointed_to, behind a pointer"] {
        assert!(table.contains(note), "{table}");
        assert!(json.split("\"note\":").skip(1).any(|it| it.split('"').nth(1).unwrap().contains(note)));
    }
    let warning = folder.stderr("flightline tree app.xray --inlining lines");
    assert!(warning.contains("lines is not the binary that wrote the trace"), "{warning}");
}

#[test]
fn a_crate_with_the_runtimes_name_is_listed_like_any_other() {
    let folder = Folder::with_program("inlining.rs");
    build(&folder, "app", "on", "-Cdebuginfo=1 --crate-name flightline -Cmetadata=namesake");
    let table = folder.stdout("flightline tree --from flightline::root --inlining app");
    for name in ["flightline::always", "flightline::never", "flightline::whole::placed"] {
        assert!(table.contains(name), "{table}");
    }
    assert!(!table.contains("flightline::engine") && !table.contains("mod.rs"), "{table}");
}

#[test]
fn split_debug_information_gives_the_same_answers() {
    let folder = Folder::with_program("inlining.rs");
    record(&folder, "packed", "-Cdebuginfo=line-tables-only -Csplit-debuginfo=packed");
    record(&folder, "loose", "-Cdebuginfo=1 -Csplit-debuginfo=unpacked -Cdwarf-version=5");
    for binary in ["packed", "loose"] {
        assert_edges(&folder, &format!("{binary}.xray --inlining {binary}"), EXPECTED.map(str::to_owned));
    }
    fs::rename(folder.path("packed.dwp"), folder.path("loose.dwp")).unwrap();
    folder.refuses("flightline tree packed.xray --inlining packed", 1, "put its .dwp file beside it");
    // The package of another build is passed over.
    assert_edges(&folder, "loose.xray --inlining loose", EXPECTED.map(str::to_owned));
}

#[test]
#[ignore = "needs llvm-22: run `cargo xtask test`"]
fn a_compressed_debug_file_is_found_by_its_link() {
    let folder = recorded();
    fs::create_dir(folder.path(".debug")).unwrap();
    folder.stdout("llvm-objcopy-22 --only-keep-debug --compress-debug-sections=zstd app .debug/app.debug");
    folder.stdout("llvm-objcopy-22 --strip-all --add-gnu-debuglink=.debug/app.debug app stripped");
    assert_edges(&folder, "app.xray --inlining stripped", EXPECTED.map(str::to_owned));

    // Now neither its build id nor its checksum is the one expected.
    folder.stdout("llvm-objcopy-22 --remove-section=.note.gnu.build-id .debug/app.debug");
    folder.refuses("flightline tree app.xray --inlining stripped", 1, "moved to app.debug");
}

#[test]
fn a_binary_built_with_tracing_off_answers_for_the_trace() {
    let folder = recorded();
    build(&folder, "off", "off", "-Cdebuginfo=1 -Crelocation-model=static");
    assert_edges(&folder, "app.xray --inlining off", EXPECTED.map(str::to_owned));
    assert!(folder.stderr("flightline tree app.xray --inlining off").contains("feature `off`"));
    assert_body_of_async_fn_is_listed(&folder, "off");

    // Here the binary has neither the name that the user chose nor the line that the trace gives.
    build(&folder, "off", "off", "-Cdebuginfo=line-tables-only");
    assert_edges(
        &folder,
        "app.xray --inlining off",
        EXPECTED.map(|edge| edge.replace("name: yes", "name: unknown")),
    );
}

#[test]
fn diff_lists_the_decisions_that_changed() {
    let folder = Folder::with_program("inlining.rs");
    let changes = |before: &str, after: &str, binaries: &str| {
        let diff = folder
            .json(&format!("flightline diff --format json {before}.xray {after}.xray --inlining {binaries}"));
        let changes = rows(&diff["inlining"], &["caller", "callee", "before", "after"]);
        let callers: Vec<_> = diff["inlining"].as_array().unwrap().iter().map(|it| &it["caller"]).collect();
        let by_change = diff["functions"].as_array().unwrap().iter().map(|it| &it["name"]);
        assert_eq!(
            callers,
            by_change.filter(|name| callers.contains(name)).collect::<Vec<_>>(),
            "{changes:?}"
        );
        BTreeSet::from_iter(changes)
    };
    let expected = |answers: &str| {
        BTreeSet::from(
            ["app::root app::fickle", "app::leaf app::helper"].map(|call| format!("{call} {answers}")),
        )
    };
    let record_both = |level: &str| {
        record(&folder, "app", &format!("-Cdebuginfo={level}"));
        record(&folder, "changed", &format!("-Cdebuginfo={level} --cfg changed"));
    };
    // Here `helper` has a path only where it is not inlined.
    record_both("line-tables-only");
    assert_eq!(changes("app", "changed", "app changed"), expected("yes no"));
    let table = folder.stdout("flightline diff changed.xray app.xray --top 1 --inlining changed app");
    assert!(table.contains("differs for 2 calls") && table.contains("and 1 more"), "{table}");

    record_both("1");
    let mut program = folder.command("./changed");
    program.env("FLIGHTLINE", "on").env("FLIGHTLINE_FILTER", "*,-app::fickle");
    succeed(program.env("FLIGHTLINE_OUTPUT", "filtered.xray"));
    assert_eq!(changes("filtered", "app", "changed app"), expected("no yes"));

    let note = folder.stderr("flightline tree app.xray --from leaf --inlining app");
    assert!(note.contains("leave out the trace"), "{note}");
}

#[test]
fn a_binary_that_cannot_tell_says_what_to_do() {
    let folder = Folder::with(crate::samples::everything().bytes());
    folder.write("main.rs", "fn main() {}");
    // With the second, the standard library's own debug information is still there.
    for flags in ["-Cstrip=debuginfo", "-Cdebuginfo=0"] {
        folder.stdout(&format!("rustc main.rs {flags}"));
        folder.refuses("flightline tree t.xray --inlining main", 1, "add `debug = 1`");
    }
    folder.refuses("flightline tree t.xray --inlining t.xray", 1, "it is a trace");
    folder.refuses("flightline tree t.xray --inlining main.rs", 1, "not an ELF binary");
    folder.write("cut", &folder.read("main")[..1000]);
    folder.refuses("flightline tree t.xray --inlining cut", 1, "damaged");
}

/// The function and the call line of each inlined copy in what llvm-dwarfdump prints with these `arguments`.
fn dwarfdump_copies(folder: &Folder, arguments: &str) -> Vec<(String, u64)> {
    let dump = folder.stdout(&format!("llvm-dwarfdump-22 --show-children {arguments}"));
    let copy = |entry: &str| {
        let value = |attribute| entry.split_once(attribute)?.1.lines().next()?.strip_suffix(')');
        Some((value("DW_AT_abstract_origin\t(")?.to_owned(), value("DW_AT_call_line\t(")?.parse().ok()?))
    };
    dump.split("DW_TAG_inlined_subroutine").skip(1).map(|entry| copy(entry).unwrap()).collect()
}

fn inlined_lines(node: &Value) -> impl Iterator<Item = u64> {
    let sites = node["call_sites"].as_array().unwrap().iter();
    assert!(sites.clone().all(|site| site["file"].is_string()), "{node}");
    sites.filter(|site| site["inlined"] == true).map(|site| site["line"].as_u64().unwrap())
}

#[test]
#[ignore = "needs llvm-dwarfdump-22: run `cargo xtask test`"]
fn a_traces_edges_are_inlined_on_the_lines_that_llvm_dwarfdump_gives() {
    let folder = Folder::with_program("inlining.rs");
    record(&folder, "app", "-Cdebuginfo=line-tables-only");
    // The other two are the untraced functions that lie between `root` and its callees.
    let copies = dwarfdump_copies(&folder, "--name=root --name=untraced --name=pointed_to app");
    let tree = folder.json("flightline tree app.xray --format json --from app::root --inlining app");
    let callees = tree["roots"][0]["children"].as_array().unwrap();
    for name in ["always", "fickle", "both", "hidden", "distant", "placed", "located"] {
        let of_callee = copies.iter().filter(|(origin, _)| origin.ends_with(&format!("\"{name}\"")));
        let expected: Vec<_> = of_callee.map(|&(_, line)| line).collect();
        assert_eq!(expected.is_empty(), name == "located", "{name}");
        let callee = callees.iter().find(|it| it["name"].as_str().unwrap().ends_with(name)).unwrap();
        assert_eq!(inlined_lines(callee).collect::<Vec<_>>(), expected, "{name}");
    }
}

#[test]
#[ignore = "needs llvm-dwarfdump-22: run `cargo xtask test`"]
fn the_binary_alone_lists_what_llvm_dwarfdump_does() {
    fn count(node: &Value, name: &str) -> usize {
        let own = node["name"].as_str().unwrap().ends_with(name) && node["inlined"] != "no";
        usize::from(own)
            + node["children"].as_array().unwrap().iter().map(|child| count(child, name)).sum::<usize>()
    }
    let folder = Folder::with_program("inlining.rs");
    for flags in ["-Cdebuginfo=1", "-Cdebuginfo=line-tables-only -Cdwarf-version=5", "-Cdebuginfo=1 -Clto"] {
        build(&folder, "off", "off", flags);
        let root = &folder.json("flightline tree --format json --from app::root --inlining off")["roots"][0];
        let lines: BTreeSet<_> =
            root["children"].as_array().unwrap().iter().flat_map(inlined_lines).collect();
        let direct = dwarfdump_copies(&folder, "--name=root --recurse-depth=1 off");
        assert_eq!(lines, direct.into_iter().map(|(_, line)| line).collect(), "{flags}");

        let copies = dwarfdump_copies(&folder, "--name=root off");
        let mut inlined = Vec::new();
        for name in ["always", "never", "fickle", "both", "renamed", "located", "hidden", "untraced", "draw"]
        {
            let expected = copies.iter().filter(|(origin, _)| origin.contains(name)).count();
            assert_eq!(count(root, name), expected, "{name} with {flags}");
            inlined.extend((expected > 0).then_some(name));
        }
        assert_eq!(inlined, ["always", "fickle", "both", "renamed", "draw"]);
    }
}
