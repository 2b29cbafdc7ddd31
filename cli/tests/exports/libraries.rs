//! Names for a clang program with shared libraries. Each library is called a different number of times, so the counts
//! show whether its names went to its own ids.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::support::{Folder, rows, succeed, text};

const CLANG: &str = "clang++-22 -fxray-instrument -fxray-ignore-loops -fxray-instruction-threshold=100000 \
                     -L. -Wl,--no-as-needed,-rpath,$ORIGIN -x c objects.c";

fn build_library(folder: &Folder, name: &str, flags: &str) {
    folder.stdout(&format!("{CLANG} -fxray-shared -fPIC -shared -DNAME={name} -o lib{name}.so {flags}"));
}

fn build_program(folder: &Folder, libraries: &str) {
    folder.stdout(&format!("{CLANG} -fxray-shared -o app {libraries}"));
}

/// Has the program call these libraries, and leaves its trace as `t.xray`.
fn record(folder: &Folder, mode: &str, libraries: &str, tunables: &str) {
    let variables =
        [("MODE", mode), ("XRAY_OPTIONS", "xray_logfile_base=log."), ("GLIBC_TUNABLES", tunables)];
    succeed(folder.command(&format!("./app {libraries}")).envs(variables));
    folder.rename_log();
}

/// The counts of the functions that have a name, without the libraries' inner ones; and what was said.
fn named(folder: &Folder, maps: &str) -> (String, String) {
    let line = format!("flightline account t.xray --sort name --format json {maps}");
    let output = succeed(&mut folder.command(&line));
    let account: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut rows = rows(&account["functions"], &["name", "count"]);
    let (inner, outer): (Vec<String>, _) = rows.drain(..).partition(|row| row.contains("_inner"));
    assert!(inner.iter().all(|row| outer.contains(&row.replace("_inner", ""))), "{inner:?} {outer:?}");
    (
        outer.into_iter().filter(|row| !row.starts_with('#')).collect::<Vec<_>>().join(", "),
        text(&output.stderr),
    )
}

#[track_caller]
fn assert_named(folder: &Folder, maps: &str, expected: &str, message: &str) {
    let (names, stderr) = named(folder, maps);
    assert_eq!(names, expected, "{maps}: {stderr}");
    assert!(stderr.contains(message) && message.is_empty() == stderr.is_empty(), "{maps}: {stderr}");
}

#[test]
#[ignore = "needs clang-22 and llvm-22: run `cargo xtask test`"]
fn each_library_names_its_own_ids_and_no_others() {
    let folder = Folder::with_program("objects.c");
    ["base", "sound", "text"].iter().for_each(|name| build_library(&folder, name, ""));
    build_library(&folder, "maps", "-lbase");
    // It has sleds, but takes no number.
    folder.stdout(&format!("{CLANG} -c -fPIC -DNAME=idle -o idle.o"));
    folder.stdout("clang-22 -shared idle.o -o libidle.so");
    build_program(&folder, "-lsound -lmaps -lidle -ltext");
    let (own, all) =
        ("call 10, program 1, repeat 4", "base 1, call 10, maps 2, program 1, repeat 4, sound 3, text 4");
    let libraries = "-m libtext.so -m libbase.so -m libsound.so -m libmaps.so";
    for mode in ["xray-basic", "xray-fdr"] {
        record(&folder, mode, "base maps sound text", "");
        assert_named(&folder, "-m app", all, "libsound.so\n");
        assert_named(&folder, &format!("{libraries} -m app"), all, "");
        assert_named(&folder, "-m libsound.so", "", "they are the program's, and -m gave only libraries");
    }
    folder.stdout("flightline convert t.xray -m app -f xray -o named");
    assert!(folder.stdout("llvm-xray-22 account named -m named.map").contains("sound_inner"));
    folder.refuses("flightline convert t.xray -m app -m 1=libbase.so -f svg -o libbase.so", 1, "overwrite");

    // Away from its libraries, as on another machine.
    fs::create_dir(folder.path("away")).unwrap();
    folder.stdout("cp app libtext.so away");
    assert_named(&folder, &format!("-m away/app {libraries}"), own, "needs libidle.so, which was not found");
    assert_named(&folder, &format!("-m away/app {libraries} -m libidle.so"), all, "");
    folder.refuses("flightline info t.xray -m app -m libtext.so -m away/libtext.so", 1, "already given");
    folder.refuses("flightline info t.xray -m app -m away/app", 2, "one program");
    let both = format!("-m app {libraries} -m away/app {libraries} -m libidle.so");
    let diff = folder.json(&format!("flightline diff t.xray t.xray --format json {both}"));
    let changes = diff["functions"].as_array().unwrap();
    assert!(changes.len() == 11 && changes.iter().all(|it| it["before"] == it["after"]), "{diff}");

    folder.stdout("llvm-xray-22 extract --symbolize -o app.yaml app");
    folder.stdout("llvm-xray-22 extract --symbolize -o base.yaml libbase.so");
    assert_named(&folder, "-m app.yaml -m libbase.so", own, "app.yaml does not tell");
    assert_named(&folder, "-m app.yaml -m 1=base.yaml", &format!("base 1, {own}"), "objects 2, 3, 4 keep");

    let later = SystemTime::now() + Duration::from_secs(60);
    fs::File::open(folder.path("libtext.so")).unwrap().set_modified(later).unwrap();
    assert_named(&folder, "-m app", all.trim_end_matches(", text 4"), "libtext.so may have been rebuilt");

    // A build with fewer functions than the trace has ids.
    folder.write("small.c", "__attribute__((xray_always_instrument)) void other(void) {}");
    folder.stdout("clang-22 -fxray-instrument -fxray-shared -fPIC -shared small.c -o away/libtext.so");
    assert_named(&folder, "-m app -m away/libtext.so", own, "ids that away/libtext.so lacks");
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn a_library_whose_number_is_not_certain_needs_to_be_given_one() {
    let folder = Folder::with_program("objects.c");
    ["a", "b"].iter().for_each(|name| build_library(&folder, name, ""));
    let (own, all) = ("call 3, program 1, repeat 2", "a 1, b 2, call 3, program 1, repeat 2");

    build_program(&folder, "-la");
    record(&folder, "xray-fdr", "a b", "");
    assert_named(
        &folder,
        "-m app -m libb.so",
        &format!("a 1, {own}"),
        "object 2 keep their ids, such as #33554433",
    );
    assert_named(&folder, "-m app -m liba.so -m 2=libb.so", all, "");

    // The old and the new sorting of glibc give these two opposite numbers.
    build_library(&folder, "both", "-lb -la");
    build_program(&folder, "-la -lb -lboth");
    for (sorting, maps) in [(1, "-m 1=liba.so -m 2=libb.so"), (2, "-m 1=libb.so -m 2=liba.so")] {
        record(&folder, "xray-basic", "a b", &format!("glibc.rtld.dynamic_sort={sorting}"));
        assert_named(&folder, "-m app", own, "depends on the version of the dynamic loader");
        assert_named(&folder, &format!("-m app {maps}"), all, "");
    }

    // A constructor loads `b`, which takes the number that the link order gives `a`.
    build_library(&folder, "early", "-DLOADS=\"libb.so\"");
    build_program(&folder, "-la -learly");
    record(&folder, "xray-basic", "a b", "");
    assert_named(&folder, "-m app", own, "libearly.so may have loaded a library");
    record(&folder, "xray-basic", "b", "");
    assert_named(
        &folder,
        "-m app -m 3=liba.so",
        "call 1, program 1, repeat 1",
        "not those of the link order",
    );
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn ids_that_fdr_mode_gives_to_two_objects_get_no_name() {
    let folder = Folder::with_program("objects.c");
    ["first", "last"].iter().for_each(|name| build_library(&folder, name, ""));
    let mut between = String::new();
    for copy in 2..16 {
        fs::copy(folder.path("libfirst.so"), folder.path(&format!("lib{copy}.so"))).unwrap();
        between += &format!(" -l{copy}");
    }
    build_program(&folder, &format!("-llast {between} -lfirst"));
    record(&folder, "xray-basic", "first last", "");
    assert_named(
        &folder,
        "-m app",
        "call 3, first 1, last 2, program 1, repeat 2",
        "object 16 is named from",
    );
    // Object 16 has two functions, so only the program's third is certain.
    record(&folder, "xray-fdr", "first last", "");
    assert_named(&folder, "-m app", "call 3, first 1", "FDR mode gives objects 16 apart the same ids");
}
