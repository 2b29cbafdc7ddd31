//! Where `recover` writes. What it recovers is tested with the runtime.

use std::fs;

use crate::Desk;
use crate::binary::by_system;

#[test]
fn rings_go_to_a_plain_file_that_is_none_of_their_own() {
    let desk = Desk::with_kept("rings");
    let contents = || ["names", "1.ring"].map(|name| fs::read(desk.path().join(name)).unwrap());
    let before = contents();
    for (output, status, message) in [
        ("-", 2, "a plain file"),
        ("whole.xray.gz", 2, "a plain file"),
        ("names", 1, "being read"),
        ("1.ring", 1, "being read"),
        (by_system("/dev/null", "NUL"), 0, "no name map"),
        (by_system("/proc/self/fd/0", r"\\.\nul"), 0, "no name map"),
    ] {
        let mut command = desk.command(&format!("recover . -o {output}"));
        let outcome = crate::Outcome::of(command.stdin(tempfile::tempfile().unwrap()));
        assert!(outcome.status == status && outcome.stderr.contains(message), "{output}: {}", outcome.stderr);
    }
    assert!(contents() == before && desk.path().read_dir().unwrap().count() == 2);
}
