//! The ways in which traces arrive: in directories, on standard input, compressed, and by the thousand.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use flightline_format::{Header, map};
use serde_json::{Value, json};

use crate::binary::by_system;
use crate::testing::TraceBuilder;
use crate::view::Server;
use crate::{Desk, Outcome, fields, native};

/// The trace of process `pid`, with one call of `function` that takes 10 ns.
fn trace(pid: u32, function: &str) -> Vec<u8> {
    let mut trace = TraceBuilder::new();
    trace.pid = pid;
    trace.call(function, 0, 10).bytes()
}

/// The same as clang's runtime writes it, where the function is `#1`.
fn clang_trace(pid: u32) -> Vec<u8> {
    let mut bytes = trace(pid, "f");
    bytes[24..Header::SIZE].fill(0);
    bytes
}

fn name_map() -> Vec<u8> {
    let mut bytes = Vec::new();
    map::encode(1, |_| "f", &mut bytes);
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, 1).unwrap()
}

fn counts_in(outcome: &Outcome) -> Value {
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    fields(&serde_json::from_str::<Value>(&outcome.stdout).unwrap()["functions"], "name,count")
}

fn account(desk: &Desk, inputs: &str) -> Outcome {
    desk.run(&format!("account {inputs} --sort name --format json"))
}

/// Standard input that holds `bytes`. It is a socket, as under ssh, which `/dev/stdin` cannot open.
fn fed(bytes: &[u8]) -> Stdio {
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.write_all(bytes).unwrap();
    std::os::fd::OwnedFd::from(theirs).into()
}

fn run_fed(desk: &Desk, arguments: &str, bytes: &[u8]) -> Outcome {
    Outcome::of(desk.command(arguments).stdin(fed(bytes)))
}

/// A desk whose directory `d` holds three traces and their maps.
fn desk_with_directory() -> Desk {
    let desk = Desk::new();
    desk.write("d/a.xray", &trace(1, "f"));
    desk.write("d/b.xray.gz", &gzip(&trace(2, "f")));
    desk.write("d/c", &zstd(&trace(3, "g")));
    desk.write("d/a.xray.map", &name_map());
    desk.write("d/b.xray.map.gz", &gzip(&name_map()));
    desk.write("d/c.map", b"");
    desk
}

#[test]
fn every_command_reads_a_directory() {
    let (desk, expected) = (desk_with_directory(), json!([["f", 2], ["g", 1]]));
    let outcome = account(&desk, "d");
    assert_eq!((counts_in(&outcome), &*outcome.stderr), (expected.clone(), ""));
    assert_eq!(
        fields(&desk.json("info d")["files"], "path"),
        json!(["d/a.xray", "d/b.xray.gz", "d/c"].map(|path| [native(path)]))
    );
    let compared = desk.json("diff d/a.xray d");
    assert_eq!([&compared["before_runs"], &compared["after_runs"]], [1, 3]);
    desk.text("convert d -f xray -o merged");
    assert_eq!(counts_in(&account(&desk, "merged")), expected);
    assert!(desk.run("convert d -f chrome -o d/c").stderr.contains(&native("would overwrite the input d/c")));

    let server = Server::on(&desk, "d");
    assert_eq!(server.ask("trace")["events"], 6);
    fs::remove_file(desk.path().join("d/a.xray.map")).unwrap();
    assert_eq!(server.get("/api/trace").0, 200);
    desk.write("d/a.xray", &trace(1, ""));
    assert!(server.get("/api/trace").1.contains(by_system("d/a.xray has changed", r"d\a.xray has changed")));
}

#[test]
fn our_maps_among_the_inputs_are_passed_over() {
    let desk = desk_with_directory();
    let outcome = account(&desk, "d/a.xray d/a.xray.map d/b.xray.gz d/b.xray.map.gz d/c d/c.map");
    assert_eq!((counts_in(&outcome), &*outcome.stderr), (json!([["f", 2], ["g", 1]]), ""));
    let alone = account(&desk, "d/a.xray.map");
    assert!(alone.status == 1 && alone.stderr.contains("is a name map, not a trace"), "{}", alone.stderr);
    desk.write("app.map", b"\x7fELF\x02\x01\x01");
    assert!(account(&desk, "d/a.xray app.map").stderr.contains("a binary goes after -m"));
}

#[test]
fn what_else_a_directory_holds_is_named_and_not_read() {
    let desk = desk_with_directory();
    desk.write("d/log.app.Ab12Cd", &clang_trace(4));
    desk.write("d/notes.txt", b"Some notes");
    desk.write("d/.a.xray.partial", &trace(5, "hidden"));
    desk.write("d/older/t.xray", &trace(6, "older"));
    desk.write("d/numbers", &[1, 0, 0, 0].repeat(64));
    rustix::fs::mkfifoat(rustix::fs::CWD, desk.path().join("d/pipe"), rustix::fs::Mode::RWXU).unwrap();
    let outcome = account(&desk, "d");
    assert_eq!(counts_in(&outcome), json!([["#1", 1], ["f", 2], ["g", 1]]));
    assert!(
        outcome.stderr.contains("not .a.xray.partial, notes.txt, numbers, older/, pipe\n"),
        "{}",
        outcome.stderr
    );
    assert_eq!(desk.json("info d")["complete"], true);

    desk.write("d/packed.xray.xz", b"\xfd7zXZ\0");
    desk.write("d/unwritten.xray", b"");
    let info = desk.json("info d");
    assert_eq!((&info["complete"], &info["events"]), (&json!(false), &json!(8)));
    let warnings = info["warnings"].to_string();
    assert!(
        warnings.contains("compressed with xz") && warnings.contains("unwritten.xray is empty"),
        "{warnings}"
    );
}

#[test]
fn a_directory_without_traces_says_what_it_holds() {
    let desk = Desk::with_kept("rings");
    desk.write("d/t.xray", &trace(1, "f"));
    desk.write("d/flightline-7/1.ring", b"");
    desk.write("deep/er/t.xray", &trace(2, "f"));
    desk.write("packed/t.xray.xz", b"\xfd7zXZ\0");
    std::os::unix::fs::symlink("d/t.xray", desk.path().join("stream")).unwrap();
    for (inputs, status, message) in [
        (".", 1, "`flightline recover . -o OUT`"),
        ("d", 0, "`flightline recover d -o OUT`"),
        ("deep", 1, "only er/; subdirectories are read only when they are named"),
        ("deep d/t.xray", 0, "warning: the directory deep holds no traces"),
        ("packed", 1, &native("packed/t.xray.xz is compressed with xz")),
    ] {
        let outcome = account(&desk, inputs);
        assert!(outcome.status == status && outcome.stderr.contains(message), "{inputs}: {}", outcome.stderr);
    }
}

#[test]
fn a_file_is_read_once_however_it_is_named() {
    let desk = desk_with_directory();
    for inputs in ["d d/a.xray", "./d/c d", "d d/"] {
        let outcome = account(&desk, inputs);
        assert_eq!(counts_in(&outcome), json!([["f", 2], ["g", 1]]), "{inputs}");
        assert!(outcome.stderr.contains("read once"), "{inputs}: {}", outcome.stderr);
    }
    assert_eq!(counts_in(&run_fed(&desk, "account - - --format json", &trace(1, "f"))), json!([["f", 1]]));
}

#[test]
fn a_trace_beside_its_copy_gives_a_warning() {
    let desk = Desk::new();
    desk.write("ours", &trace(1, "f"));
    desk.write("clang", &clang_trace(2));
    desk.write("clang.gz", &gzip(&clang_trace(2)));
    desk.text("recover ours -o whole");
    for (original, copy) in [("ours", "whole"), ("clang", "clang.gz")] {
        let stderr = account(&desk, &format!("{original} {copy}")).stderr;
        assert!(stderr.contains(&format!("{copy}: holds the same calls as {original},")), "{stderr}");
    }
}

#[test]
fn one_programs_names_are_not_given_to_the_traces_of_another() {
    let desk = Desk::new();
    desk.write("map", &name_map());
    desk.write("d/xray-log.app.Ab12Cd", &clang_trace(1));
    desk.write("d/xray-log.app.Ef34Gh.gz", &gzip(&clang_trace(2)));
    desk.write("xray-log.tool.Ij56Kl", &clang_trace(3));
    let outcome = account(&desk, "d/xray-log.app.Ab12Cd xray-log.tool.Ij56Kl -m map");
    assert_eq!(counts_in(&outcome), json!([["#1", 2]]));
    assert!(outcome.stderr.contains("different programs, such as app and tool"), "{}", outcome.stderr);
    assert_eq!(counts_in(&account(&desk, "d -m map")), json!([["f", 2]]));
}

#[test]
fn every_command_reads_standard_input() {
    let (desk, bytes) = (Desk::new(), trace(1, "f"));
    for bytes in [&bytes, &gzip(&bytes), &zstd(&bytes)] {
        assert_eq!(counts_in(&run_fed(&desk, "account - --format json", bytes)), json!([["f", 1]]));
    }
    for command in ["recover - -o out", "convert - -f xray -o out"] {
        desk.write("out", b"");
        assert_eq!(run_fed(&desk, command, &bytes).stderr, "");
        assert_eq!(counts_in(&account(&desk, "out")), json!([["f", 1]]));
    }
    assert_eq!(run_fed(&desk, "diff out - --fail-above 10%", &trace(1, "new")).status, 3);
    assert_eq!(Server::of(desk.command("view -").stdin(fed(&bytes))).ask("trace")["events"], 2);
    assert!(run_fed(&desk, "info -", b"").stderr.contains("<stdin> is empty"));
}

#[test]
fn a_file_on_standard_input_is_not_overwritten() {
    let desk = Desk::new();
    desk.write("out", &trace(1, "f"));
    for command in ["recover - -o out", "convert - -f xray -o out"] {
        let redirected = File::open(desk.path().join("out")).unwrap();
        let stderr = Outcome::of(desk.command(command).stdin(redirected)).stderr;
        assert!(stderr.contains("would overwrite the input <stdin>"), "{command}: {stderr}");
    }
}

#[test]
fn traces_that_follow_each_other_in_one_input_keep_their_own_names() {
    let desk = Desk::new();
    let read = |bytes: &[u8]| {
        desk.write("all", bytes);
        account(&desk, "all")
    };
    let (f, g) = (trace(1, "f"), trace(2, "g"));
    for (bytes, expected) in [
        ([&f[..], &g, &trace(3, "f")].concat(), json!([["f", 2], ["g", 1]])),
        ([gzip(&f), gzip(&g)].concat(), json!([["f", 1], ["g", 1]])),
        ([clang_trace(1), clang_trace(2)].concat(), json!([["#1", 2]])),
    ] {
        let outcome = read(&bytes);
        assert_eq!((counts_in(&outcome), &*outcome.stderr), (expected, ""));
    }
    assert_eq!(counts_in(&read(&[&f[..], &name_map(), &g].concat())), json!([["f", 1], ["g", 1]]));
    // A cut can hide the next header, but must never give the first trace the second's names.
    let (mut refused, whole) = (0, TraceBuilder::new().script("f>0 f<1 f>2 f<3 f>4 f<5").bytes());
    for cut in (whole.len() - 200..whole.len()).step_by(8) {
        let outcome = read(&[&whole[..cut], &g].concat());
        if outcome.stderr.contains("cut short, and then another") {
            refused += 1;
        } else {
            assert!(counts_in(&outcome).as_array().unwrap().contains(&json!(["g", 1])), "{cut}");
        }
    }
    assert!(refused > 0);
}

#[test]
fn a_zstd_trace_reads_like_a_plain_one_even_when_cut() {
    let mut long = TraceBuilder::new();
    (0..20_000).for_each(|call| _ = long.call("f", call * call, call * call + call));
    let (desk, bytes) = (Desk::with(&long), long.bytes());
    let skippable_frame = b"\x50\x2a\x4d\x18\x01\0\0\0x";
    let mut wide = zstd::Encoder::new(Vec::new(), 1).unwrap();
    wide.window_log(28).unwrap();
    wide.write_all(&bytes).unwrap();
    desk.write("one", &zstd(&bytes));
    desk.write("frames", &[&skippable_frame[..], &zstd(&bytes[..20]), &zstd(&bytes[20..])].concat());
    desk.write("wide", &wide.finish().unwrap());
    let expected = desk.json("account t.xray");
    for name in ["one", "frames", "wide"] {
        assert_eq!(desk.json(&format!("account {name}")), expected, "{name}");
    }
    let packed = zstd(&bytes);
    desk.write("cut", &packed[..packed.len() - 40]);
    let info = desk.json("info cut");
    assert!(info["complete"] == false && info["events"].as_u64() > Some(30_000), "{info}");
    assert!(info["warnings"].to_string().contains("the zstd stream is cut short"));
    desk.write("stub", &packed[..20]);
    assert!(desk.run("info stub").stderr.contains("cannot unpack stub, which begins as zstd does"));
}

#[test]
fn archives_and_other_compressions_are_named_in_the_refusal() {
    let desk = Desk::new();
    desk.write("t.xray", &trace(1, "f"));
    let tar =
        Command::new("tar").args(["-cf", "-", "t.xray"]).current_dir(desk.path()).output().unwrap().stdout;
    for (bytes, kind) in [
        (&tar[..], "a tar archive,"),
        (&gzip(&tar), "a tar archive inside gzip,"),
        (&zstd(&tar), "a tar archive inside zstd,"),
        (&gzip(&zstd(&tar)), "compressed with zstd inside gzip,"),
        (b"\xfd7zXZ\0\0\x04", "compressed with xz,"),
        (b"PK\x03\x04\x14\0", "a zip archive,"),
        (b"BZh91AY&SY", "compressed with bzip2,"),
    ] {
        desk.write("in", bytes);
        for outcome in [desk.run("info in"), run_fed(&desk, "info -", bytes)] {
            assert!(outcome.status == 1 && outcome.stderr.contains(kind), "{kind} {}", outcome.stderr);
        }
    }
    desk.write("in", &tar);
    assert!(desk.run("info t.xray -m in").stderr.contains("it is a tar archive"));
}

#[test]
fn thousands_of_files_are_read_with_1024_descriptors() {
    const EACH: u32 = 1100;
    let desk = Desk::new();
    for number in 0..EACH {
        desk.write(&format!("d/{number}.xray"), &trace(2 * number + 1, "plain"));
        desk.write(&format!("d/{number}.xray.gz"), &gzip(&trace(2 * number + 2, "packed")));
    }
    // Without -S or -H, `ulimit` sets the hard limit too.
    let limited = |arguments: &str| {
        let mut shell = Command::new("sh");
        let script = format!("ulimit -n 1024 && exec \"$0\" {arguments} \"$@\"");
        shell.args(["-c", &script]).arg(crate::binary::flightline()).current_dir(desk.path());
        shell
    };
    let outcome = Outcome::of(&mut limited("account d/* --sort name --format json"));
    assert_eq!(counts_in(&outcome), json!([["packed", EACH], ["plain", EACH]]));
    let outcome = Outcome::of(&mut limited("diff d d"));
    assert!(outcome.stdout.contains("2200 in A and 2200 in B"), "{}{}", outcome.stdout, outcome.stderr);
    assert_eq!(Server::of(&mut limited("view d")).ask("trace")["events"], 4 * EACH);
}
