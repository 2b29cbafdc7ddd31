//! Who can use the control socket, and what a bad client or a confined program does to it.

use std::fs;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use flightline_format::control::{MAGIC, Message, SOCKET_PREFIX};
use flightline_tests::{Finished, Refusal, Run, Running, cli_path};

use crate::{SCENARIO, controlled, refusal, scenario};

fn socket_name(running: &Running) -> Option<String> {
    let prefix = format!("@{SOCKET_PREFIX}{}/", running.pid());
    let table = fs::read_to_string("/proc/net/unix").unwrap();
    table.split_whitespace().find(|word| word.starts_with(&prefix)).map(|word| word[1..].to_owned())
}

fn connect(running: &Running) -> UnixStream {
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(socket_name(running).unwrap()).unwrap()).unwrap()
}

/// The error in the reply to `request`.
fn error_for(running: &Running, request: &[u8]) -> String {
    let (mut stream, mut reply) = (connect(running), Vec::new());
    // It may hang up on a long request before all is sent, and that resets the connection after its reply.
    let _ = stream.write_all(request).and_then(|()| stream.shutdown(Shutdown::Write));
    let _ = stream.read_to_end(&mut reply);
    String::from_utf8(Message::decode(&reply).unwrap().get("error").unwrap().to_vec()).unwrap()
}

#[test]
fn garbage_gets_an_error() {
    let running = controlled(scenario("serves"));
    for (request, cause) in [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "no request"),
        (Vec::new(), "no request"),
        ([MAGIC, b"action=sto"].concat(), "no request"),
        ([MAGIC, b"action=\xff\x1b\0"].concat(), r"does not know \xff\u{1b}"),
        ([MAGIC, b"action=start\0LD_PRELOAD=x\0"].concat(), "does not know LD_PRELOAD"),
        ([MAGIC, b"action=start\0FLIGHTLINE_BUDGET=\xff\0"].concat(), "is not valid"),
        (vec![7; 1 << 20], "at most 65536 bytes"),
    ] {
        let error = error_for(&running, &request);
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(running.control("status")["mode"], "off");
    assert_eq!(running.succeed().stderr, "");
}

#[test]
fn silent_and_slow_clients_hold_nobody_up_and_are_dropped() {
    let running = controlled(scenario("serves"));
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", running.pid())).unwrap().count();
    let before = descriptors();
    let mut clients = Vec::from_iter((0..100).map(|_| connect(&running)));
    clients.last().unwrap().write_all(MAGIC).unwrap();
    assert_eq!((&running.control("start")["mode"], descriptors()), (&"stream".into(), before));
    clients.iter_mut().for_each(|client| assert_eq!(client.read(&mut [0]).unwrap(), 0));
    running.succeed();
}

#[test]
fn a_request_that_was_given_up_is_not_carried_out_later() {
    let running = controlled(scenario("serves"));
    running.signal(libc::SIGSTOP);
    running.wait_until(|| {
        let mut threads = fs::read_dir(format!("/proc/{}/task", running.pid())).unwrap();
        threads
            .all(|thread| fs::read_to_string(thread.unwrap().path().join("stat")).unwrap().contains(") T "))
    });
    assert!(refusal(running.try_control("start")).contains("may be stopped"));
    connect(&running).write_all(&[MAGIC, b"action=start\0"].concat()).unwrap();
    running.signal(libc::SIGCONT);
    assert_eq!(running.control("filter *")["mode"], "off");
}

#[test]
fn a_socket_that_only_claims_to_be_the_process_is_sent_nothing() {
    let running = controlled(scenario("serves"));
    let name = format!("{SOCKET_PREFIX}{}/0", running.pid());
    let stale = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    assert_eq!(running.control("start")["pid"], running.pid());
    stale.set_nonblocking(true).unwrap();
    // Another test's listing may come here too, and asks for the status.
    let requests =
        Vec::from_iter(stale.incoming().map_while(Result::ok).map(|it| std::io::read_to_string(it).unwrap()));
    assert!(requests.contains(&String::new()) && !requests.concat().contains("start"), "{requests:?}");
}

#[test]
fn it_outlives_the_closing_of_all_descriptors() {
    let running = controlled(scenario("serves"));
    running.tell("close_all");
    assert_eq!(running.control("start")["mode"], "stream");
}

#[test]
#[ignore = "needs seccomp: run `cargo xtask test`"]
fn without_descriptors_of_its_own_it_listens_anew_and_is_closed_in_a_child() {
    let running = controlled(scenario("serves").forbid(libc::SYS_close_range, Refusal::Error(libc::ENOSYS)));
    running.tell("close_all");
    running.wait_until(|| running.try_control("status").status.success());
    running.tell("fork");
    let child = running.log("stdout").split("child=").nth(1).unwrap().split(' ').next().unwrap().to_owned();
    assert_eq!(fs::read_dir(format!("/proc/{child}/fd")).unwrap().count(), 3);
    running.succeed();
}

#[test]
#[ignore = "needs seccomp: run `cargo xtask test`"]
fn a_seccomp_filter_that_would_kill_ends_control_and_not_the_program() {
    let running = controlled(scenario("serves").stream().forbid(libc::SYS_bind, Refusal::Kill));
    running.tell("leaves 2");
    let finished = running.succeed();
    assert!(finished.stderr.contains("FLIGHTLINE_CONTROL has no effect: a seccomp filter forbids bind"));
    assert_eq!(finished.trace().entries("leaf"), 2);
}

/// As it is, and in a container, which has a filter from the start.
const CONFINEMENTS: [fn(Run) -> Run; 2] = [|run| run, |run| run.forbid(libc::SYS_kexec_load, Refusal::Kill)];

#[test]
#[ignore = "needs seccomp: run `cargo xtask test`"]
fn a_later_seccomp_filter_ends_control_and_not_the_program() {
    for confined in CONFINEMENTS {
        for call in [libc::SYS_accept4, libc::SYS_openat, libc::SYS_prctl] {
            let running = controlled(confined(scenario("serves")));
            running.tell(&format!("forbid {call}"));
            assert!(!running.try_control("start").status.success());
            running.succeed();
        }
        let running = controlled(confined(scenario("serves")));
        for line in [&format!("forbid {}", libc::SYS_socket), "fork", "leaves 1"] {
            running.tell(line);
        }
        running.succeed();
    }
}

#[test]
#[ignore = "needs seccomp: run `cargo xtask test`"]
fn a_later_seccomp_filter_does_not_end_a_program_whose_library_listens() {
    for confined in CONFINEMENTS {
        let running = controlled(confined(crate::with_plugin("serves")));
        for line in ["load", &format!("forbid {}", libc::SYS_socket)] {
            running.tell(line);
        }
        running.succeed();
    }
}

#[test]
fn a_file_that_has_taken_the_place_of_stderr_gets_no_message() {
    let running = controlled(scenario("serves"));
    running.tell("reuse_stderr");
    for action in ["start", "stop"] {
        running.control(action);
    }
    assert_eq!(fs::read_to_string(running.succeed().path("own")).unwrap(), "");
}

/// A copy of `program` in a folder that any user can enter.
fn public_copy(program: &Path, folder: &Path) -> PathBuf {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o777)).unwrap();
    let copy = folder.join(program.file_name().unwrap());
    // A descriptor of ours that is open for writing could be in another test's child just now, and keep it from running.
    assert!(std::process::Command::new("cp").args([program, &copy]).status().unwrap().success());
    copy
}

fn credentials(user: u32) -> String {
    format!("--reuid {user} --regid {user} --clear-groups")
}

fn as_user(user: u32, program: &Path) -> Run {
    let mut run = Run::under(&format!("setpriv {}", credentials(user)), program);
    run.command.current_dir(program.parent().unwrap());
    run
}

/// The command is this machine's own, also where the program is emulated.
fn control_as(user: u32, command: &Path, words: &str) -> Finished {
    let mut run = Run::native("setpriv").args(&credentials(user));
    run.command.arg(command).current_dir(command.parent().unwrap());
    run.args("control").args(words).finish()
}

#[test]
#[ignore = "needs root: run `cargo xtask test`"]
fn only_its_own_user_and_root_are_heard() {
    let folder = tempfile::tempdir().unwrap();
    let [program, command] = [Path::new(SCENARIO), cli_path()].map(|path| public_copy(path, folder.path()));
    for owner in [4001, 65534] {
        let running = controlled(as_user(owner, &program).args("serves"));
        let pid = running.pid().to_string();
        let control = |user, words: &str| control_as(user, &command, words);
        assert!(
            control(4002, &format!("{pid} start")).stderr.contains("only from its own user and from root")
        );
        assert!(!control(4002, "").stdout.contains(&pid) && control(owner, "").stdout.contains(&pid));
        assert_eq!(running.control("status")["mode"], "off");
        assert!(control(owner, &format!("{pid} start")).status.success());
        assert_eq!(running.control("stop")["mode"], "off");
    }
    // There, every user seems to be the same one.
    let running = controlled(Run::under("unshare --user", &program).args("serves"));
    let refused = control_as(4002, &command, &format!("{} start", running.pid()));
    assert!(!refused.status.success() && running.succeed().files().is_empty());
}

#[test]
#[ignore = "needs root: run `cargo xtask test`"]
fn a_set_uid_program_never_listens() {
    let folder = tempfile::tempdir().unwrap();
    let program = public_copy(Path::new(SCENARIO), folder.path());
    fs::set_permissions(&program, fs::Permissions::from_mode(0o4755)).unwrap();
    let running = controlled(as_user(4001, &program).args("serves"));
    running.tell("listen");
    assert_eq!(socket_name(&running), None);
    assert!(running.succeed().stderr.contains("a set-uid program takes no control"));
}

#[test]
#[ignore = "needs root: run `cargo xtask test`"]
fn a_process_in_a_container_is_reached_by_its_outer_id_or_explained() {
    for (namespaces, expected) in [("--pid", "scenario, pid"), ("--pid --net", "another network namespace")] {
        let running =
            controlled(Run::under(&format!("unshare {namespaces} --fork"), SCENARIO).args("serves"));
        let child = fs::read_to_string(format!("/proc/{0}/task/{0}/children", running.pid())).unwrap();
        let output = flightline_tests::cli(&format!("control {child}"), &[]);
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(said.contains(expected), "{said}");
        running.succeed();
    }
}
