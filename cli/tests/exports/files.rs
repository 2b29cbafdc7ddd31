//! What `convert` does to the files around it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use crate::samples;
use crate::support::{Folder, text};

fn mode(folder: &Folder, name: &str) -> u32 {
    fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777
}

#[test]
fn new_files_are_private() {
    let folder = Folder::with(samples::everything().bytes());
    for format in ["chrome", "perfetto", "ctf", "folded", "svg", "xray"] {
        folder.stdout(&format!("flightline convert -f {format} -o {format} t.xray"));
    }
    for name in "chrome perfetto folded svg xray xray.map ctf/metadata ctf/thread_0 ctf/symbols/functions.txt"
        .split(' ')
    {
        assert_eq!(mode(&folder, name), 0o600, "{name}");
    }
}

#[test]
fn an_existing_output_is_opened_in_place() {
    let folder = Folder::with(samples::everything().bytes());
    folder.write("target", "old\n".repeat(1000));
    fs::set_permissions(folder.path("target"), Permissions::from_mode(0o644)).unwrap();
    symlink("target", folder.path("link")).unwrap();
    folder.stdout("flightline convert -f folded -o link t.xray");
    assert!(folder.path("link").is_symlink());
    assert_eq!(mode(&folder, "target"), 0o644);
    assert_eq!(
        text(&folder.read("target")),
        folder.stdout("flightline convert -f folded -o /dev/stdout t.xray")
    );
    assert!(folder.stderr("flightline convert -f xray -o - t.xray").contains("no name map"));
}

#[test]
fn an_input_is_never_overwritten() {
    let trace = samples::everything().bytes();
    let folder = Folder::with(trace.clone());
    symlink("t.xray", folder.path("link")).unwrap();
    fs::hard_link(folder.path("t.xray"), folder.path("hard.map")).unwrap();
    fs::create_dir(folder.path("ctf")).unwrap();
    fs::hard_link(folder.path("t.xray"), folder.path("ctf/thread_0")).unwrap();
    folder.write("names", "- { id: 1 }");
    for options in
        ["chrome -o ./t.xray", "svg -o link", "xray -o hard", "ctf -o ctf", "folded -o names -m names"]
    {
        folder.refuses(&format!("flightline convert t.xray -f {options}"), 1, "would overwrite the input");
    }
    assert_eq!(folder.read("t.xray"), trace);
}

#[test]
fn mistakes_are_named_and_cost_no_earlier_output() {
    let folder = Folder::with(samples::everything().bytes());
    folder.write("out", "earlier");
    for (options, status, cause) in [
        ("-f chrome -o out missing.xray", 1, "cannot read missing.xray"),
        ("-f chrome -o out t.xray --thread nobody", 1, "no thread matches"),
        ("-f chrome -o out t.xray -m t.xray", 1, "it is a trace"),
        ("-f svg -o out t.xray --max-events 5", 2, "--max-events is for"),
        ("-f chrome -o nowhere/out t.xray", 1, "nowhere/out: cannot open it"),
        ("-f chrome -o . t.xray", 1, "is a folder"),
        ("-f ctf -o . t.xray", 1, "holds other files"),
        ("-f ctf -o out t.xray", 1, "a CTF trace is a folder"),
        ("-f ctf -o - t.xray", 2, "a CTF trace is a folder"),
    ] {
        folder.refuses(&format!("flightline convert {options}"), status, cause);
    }
    assert_eq!(folder.read("out"), b"earlier");
}

#[test]
fn a_full_disk_is_an_error() {
    let folder = Folder::with(samples::random(20_000, 1).0.bytes());
    for format in ["chrome", "perfetto", "folded", "svg", "xray"] {
        folder.refuses(&format!("flightline convert -f {format} -o /dev/full t.xray"), 1, "No space left");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::with(samples::random(20_000, 1).0.bytes());
    for format in ["chrome", "perfetto", "folded", "svg", "xray"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = folder.command(&format!("flightline convert -f {format} -o - t.xray"));
        let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), &*text(&output.stderr)), (Some(0), ""), "{format}");
    }
}
