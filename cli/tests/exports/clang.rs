//! Names for the traces of clang's runtime, and their repair.

use crate::support::{Folder, rows, succeed, text};
use crate::xray::{LLVM_XRAY, llvm_xray_counts, our_counts};

const COMPILE: &str = "clang++-22 -O1 -fxray-instrument -fxray-modes=xray-fdr -fxray-ignore-loops \
                       -fxray-instruction-threshold=100000 shapes.cpp";

/// Runs `shapes` with this many small buffers, and leaves its trace as `t.xray`.
fn record(folder: &Folder, buffers: u32) {
    let line = format!("./shapes func_duration_threshold_us=0:buffer_size=1024:buffer_max={buffers}");
    succeed(folder.command(&line).env("XRAY_OPTIONS", "xray_logfile_base=log."));
    folder.rename_log();
}

fn functions(folder: &Folder, map: &str) -> Vec<String> {
    let account = folder.json(&format!("flightline account --format json t.xray -m {map}"));
    let mut functions = rows(&account["functions"], &["name", "count", "file", "line"]);
    functions.sort();
    functions.iter().map(|row| row.replace(folder.path("").to_str().unwrap(), "")).collect()
}

#[test]
#[ignore = "needs clang-22, llvm-14 and llvm-22: run `cargo xtask test`"]
fn every_kind_of_map_names_the_functions() {
    let folder = Folder::with_program("shapes.cpp");
    folder.stdout(&format!("{COMPILE} -g -o shapes"));
    record(&folder, 1000);
    let located = [
        "double geo::area<double>(double) 2000 shapes.cpp 10",
        "int geo::area<int>(int) 2000 shapes.cpp 10",
        "step 2000 shapes.cpp 13",
        "work() 2 shapes.cpp 17",
    ];
    let named = located.map(|row| format!("{} null null", row.split(" shapes.cpp").next().unwrap()));
    assert_eq!(functions(&folder, "shapes"), located);
    folder.stdout("llvm-objcopy-22 --compress-debug-sections shapes compressed");
    assert_eq!(functions(&folder, "compressed"), located);

    // llvm-xray refuses a binary with a typed event's sled.
    folder.stdout(&format!("{COMPILE} -no-pie -DWITH_TYPED_EVENT -o typed"));
    folder.refuses("llvm-xray-22 extract typed", 1, "Cannot extract");
    assert_eq!(functions(&folder, "typed"), named);
    for xray in LLVM_XRAY {
        folder.stdout(&format!("{xray} extract --symbolize -o map.yaml shapes"));
        assert_eq!(functions(&folder, "map.yaml"), named);
    }
    folder.stdout("flightline convert -f xray -o out -m shapes t.xray");
    assert_eq!(functions(&folder, "out.map"), named);

    folder.stdout("llvm-objcopy-22 --strip-all shapes stripped");
    assert!(folder.stderr("flightline account t.xray -m stripped").contains("the binary is stripped"));
    folder.stdout("llvm-objcopy-22 --only-keep-debug shapes debug");
    folder.stdout("llvm-objcopy-22 --add-gnu-debuglink=debug stripped");
    assert_eq!(functions(&folder, "stripped"), located);
    folder.refuses("flightline account t.xray -m debug", 1, "separate debug file");
    folder.refuses("flightline account shapes -m t.xray", 1, "swapped");
    folder.refuses("flightline account t.xray -m /bin/sh", 1, "-fxray-instrument");
}

#[test]
#[ignore = "needs clang-22, llvm-14 and llvm-22: run `cargo xtask test`"]
fn llvm_xray_accepts_the_rewrite_of_a_trace_that_it_refused() {
    let folder = Folder::with_program("shapes.cpp");
    folder.stdout(&format!("{COMPILE} -o shapes"));
    // Many blocks for each thread, and then so few that the ring wraps.
    for buffers in [1000, 40] {
        record(&folder, buffers);
        let refusal = folder.command("llvm-xray-22 account t.xray").output().unwrap();
        assert!(!refusal.status.success(), "{}", text(&refusal.stdout));
        folder.stdout("flightline convert -f xray -o out -m shapes t.xray");
        let mut counts = our_counts(&folder, "t.xray -m shapes");
        counts.retain(|row| !row.ends_with(" 0"));
        assert!(counts.len() >= 3);
        assert_eq!(llvm_xray_counts(&folder, "out"), counts);
        assert!(folder.stdout("llvm-xray-22 convert -f yaml out").contains("args: [ 999 ]"));

        // Without names the ids are kept, so the binary still applies.
        folder.stdout("flightline convert -f xray -o unnamed t.xray");
        assert_eq!(our_counts(&folder, "unnamed -m shapes"), our_counts(&folder, "out"));
    }
}
