//! `--secret`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{Server, scene};
use crate::Desk;

#[test]
fn nothing_is_served_without_the_secret() {
    let desk = Desk::new();
    desk.write("game.xray", &scene::game().bytes());
    let [server, other] = [(); 2].map(|()| Server::on(&desk, "game.xray --secret"));
    let (path, bare) = (&server.path, server.path.trim_end_matches('/'));
    assert!(bare.len() == 33 && *path != other.path, "{path}");
    for wrong in
        ["/", &other.path, &path[..32], &format!("{bare}0/"), &path.to_uppercase(), &format!("/.{path}")]
    {
        for route in ["", "api/trace", "src/main.js"] {
            let (status, reply) = server.get(&format!("{wrong}{route}"));
            assert!(
                status == 403 && !reply.contains("game::") && !reply.contains(bare),
                "{wrong}{route}: {reply}"
            );
        }
    }
    assert!(server.get(bare).1.contains(&format!("location: {path}\r\n")));
    let get = |route: &str, headers: &str| server.send(&format!("GET {path}{route}"), headers, "");
    // As through `ssh -L`, and from a link.
    assert!(get("api/trace", "Host: localhost:8000\r\n").1.contains("game::main"));
    assert_eq!(get("", "Host: localhost\r\nSec-Fetch-Site: cross-site\r\n").0, 200);
    assert_eq!(get("api/trace", "Host: localhost\r\nSec-Fetch-Site: cross-site\r\n").0, 403);
    assert_eq!(get("api/item?id=x", "Host: localhost\r\n").0, 400);
}

#[test]
fn the_browser_is_not_given_the_secret_where_other_users_could_read_it() {
    let desk = Desk::new();
    desk.write("game.xray", &scene::game().bytes());
    // It copies the file that it is given, with its mode, and fails for a URL.
    desk.write("script", b"#!/bin/sh\ncp -p \"$1\" copying && mv copying opened\n");
    // A file that this process has had open for writing may be so in another test's child, and could not be run.
    assert!(
        std::process::Command::new("install")
            .args(["script", "browser"])
            .current_dir(desk.path())
            .status()
            .unwrap()
            .success()
    );
    let mut command = desk.command("view game.xray --secret");
    let server =
        Server::as_it_is(command.env("BROWSER", desk.path().join("browser")).env("TMPDIR", desk.path()));
    let opened = desk.path().join("opened");
    (0..6000)
        .take_while(|_| !opened.exists())
        .for_each(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
    assert!(
        fs::read_to_string(&opened)
            .unwrap()
            .contains(&format!("url=http://127.0.0.1:{}{}", server.port, server.path))
    );
    assert_eq!(opened.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_view_that_has_no_process_cannot_act() {
    let desk = Desk::new();
    let server = Server::on(&desk, "--follow t.xray");
    let headers = "Host: localhost\r\nContent-Type: application/json\r\n";
    let (status, reply) = server.send("POST /api/act", headers, r#"{"pid":1,"action":"stop"}"#);
    assert!(status == 400 && reply.contains("only `flightline view --pid`"), "{reply}");
    for (words, status, cause) in [
        ("--follow -", 2, "needs a file"),
        ("--follow", 2, "TRACE"),
        ("--pid 1 t.xray", 2, "cannot be used with"),
        ("--pid 99999999", 1, crate::binary::by_system("there is no process", "needs Linux")),
    ] {
        let outcome = desk.run(&format!("view --no-open --port 0 {words}"));
        assert!(outcome.status == status && outcome.stderr.contains(cause), "{words}: {}", outcome.stderr);
    }
}
