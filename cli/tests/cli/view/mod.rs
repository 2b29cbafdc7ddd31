//! `flightline view`: its server from outside, and its page in a browser.

mod agreement;
mod cache;
pub(crate) mod linked;
pub(crate) mod scene;
mod secret;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{fs, io};

use crate::Desk;

pub(crate) struct Server {
    child: Child,
    port: u16,
    /// The path of its page.
    path: String,
}

impl Server {
    /// Serves the game, from a desk that must outlive the server.
    fn start() -> (Self, Desk) {
        let desk = Desk::new();
        desk.write("game.xray", &scene::game().bytes());
        (Self::on(&desk, "game.xray"), desk)
    }

    pub(crate) fn on(desk: &Desk, arguments: &str) -> Self {
        Self::of(&mut desk.command(&format!("view {arguments}")))
    }

    pub(crate) fn of(command: &mut Command) -> Self {
        Self::as_it_is(command.args(["--no-open", "--port=0"]))
    }

    fn as_it_is(command: &mut Command) -> Self {
        let mut server =
            Self { child: command.stdout(Stdio::piped()).spawn().unwrap(), port: 0, path: String::new() };
        let url = BufReader::new(server.child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (port, path) = url.strip_prefix("http://127.0.0.1:").unwrap().split_once('/').unwrap();
        (server.port, server.path) = (port.parse().unwrap(), format!("/{path}"));
        server
    }

    /// The status, and the whole reply.
    fn send(&self, line: &str, headers: &str, body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        let request = format!("{line} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply)
    }

    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        self.send(&format!("GET {path}"), "Host: localhost\r\n", "")
    }

    /// The reply to a question that must have one.
    pub(crate) fn ask(&self, question: &str) -> serde_json::Value {
        Self::json(question, self.get(&format!("/api/{question}")))
    }

    fn post(&self, route: &str, body: &serde_json::Value) -> serde_json::Value {
        let headers = "Host: localhost\r\nContent-Type: application/json\r\n";
        Self::json(route, self.send(&format!("POST /api/{route}"), headers, &body.to_string()))
    }

    fn json(question: &str, (status, reply): (u16, String)) -> serde_json::Value {
        assert_eq!(status, 200, "{question}: {reply}");
        serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn only_its_own_page_on_loopback_gets_the_trace() {
    let (server, _desk) = Server::start();
    for (headers, expected) in [
        ("Host: 127.0.0.1:8000\r\n", 200),
        ("Host: [::1]:8000\r\n", 200),
        ("Host: LOCALHOST\r\nOrigin: http://LOCALHOST\r\nSec-Fetch-Site: same-origin\r\n", 200),
        ("", 403),
        ("Host: site.example\r\n", 403),
        ("Host: localhost.site.example\r\n", 403),
        ("Host: 127.0.0.1:80@site.example\r\n", 403),
        ("Host: localhost\r\nOrigin: http://site.example\r\n", 403),
        ("Host: localhost\r\nSec-Fetch-Site: same-site\r\n", 403),
    ] {
        let (status, reply) = server.send("GET /api/trace", headers, "");
        assert_eq!((status, reply.contains("game::main")), (expected, expected == 200), "{headers}");
    }
    assert_eq!(server.send("GET /", "Host: site.example\r\n", "").0, 403);
    let (status, page) = server.send("GET /", "Host: localhost\r\nSec-Fetch-Site: cross-site\r\n", "");
    assert!(status == 200 && page.contains("content-security-policy: default-src 'none'"), "{page}");
}

#[test]
#[cfg(target_os = "linux")]
fn it_listens_on_loopback_alone() {
    let (server, _desk) = Server::start();
    let (sockets, port) = (fs::read_to_string("/proc/net/tcp").unwrap(), format!(":{:04X}", server.port));
    let rows = sockets.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let listening: Vec<_> =
        rows.filter(|row| row[3] == "0A").filter_map(|row| row[1].strip_suffix(&port)).collect();
    assert_eq!(listening, [format!("{:08X}", u32::from_ne_bytes(Ipv4Addr::LOCALHOST.octets()))]);
}

#[test]
fn it_serves_each_module_of_the_page_and_no_file() -> io::Result<()> {
    let (server, _desk) = Server::start();
    for folder in ["src", "src/panel"] {
        for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("web").join(folder))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "js") {
                let (_, reply) = server.get(&format!("/{folder}/{}", path.file_name().unwrap().display()));
                assert!(reply.ends_with(&fs::read_to_string(&path)?), "{} is not embedded", path.display());
            }
        }
    }
    for path in ["/game.xray", "/src/../game.xray", "/package.json", "/api/nothing"] {
        assert_eq!(server.get(path).0, 404, "{path}");
    }
    Ok(())
}

#[test]
fn a_bad_question_gets_a_reason_and_the_server_goes_on() {
    let (server, _desk) = Server::start();
    for (path, reason) in [
        ("/api/item?id=9007199254740991", "no such item"),
        ("/api/item?id=x", "invalid digit"),
        ("/api/causes?id=0", "no such item"),
        ("/api/step?id=0&step=next-poll", "not a poll"),
        ("/api/slowest?function=99", "no such function"),
        ("/api/range?from=9&to=1", "no such range"),
        ("/api/groups?group=file", "expected `crate` or `generic`"),
        ("/api/export?format=chrome&thread=2", "no such range or thread"),
    ] {
        let (status, reply) = server.get(path);
        assert!(status == 400 && reply.contains(reason), "{path}: {reply}");
    }
    let viewport = |columns: u64| {
        let body =
            format!(r#"{{"from":0,"to":9,"columns":{columns},"lanes":[{{"kind":"marks","thread":1}}]}}"#);
        server.send("POST /api/viewport", "Host: localhost\r\nContent-Type: application/json\r\n", &body).0
    };
    assert_eq!((viewport(u64::MAX), viewport(1000)), (400, 200));
}

#[test]
fn a_trace_may_grow_but_not_change() {
    let (server, desk) = Server::start();
    let path = desk.path().join("game.xray");
    let mut bytes = [fs::read(&path).unwrap(), vec![0; 16]].concat();
    fs::write(&path, &bytes).unwrap();
    assert!(server.get("/api/trace").1.contains("flightline-grown"));
    bytes[200] ^= 1;
    fs::write(&path, &bytes).unwrap();
    let (status, reply) = server.get("/api/trace");
    assert!(status == 410 && reply.contains("game.xray has changed"), "{reply}");
}

#[test]
fn a_busy_port_and_a_missing_trace_are_named() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (port, message) in
        [(&*port, format!("port {port} is already in use")), ("0", "cannot read missing.xray".into())]
    {
        let outcome = Desk::new().run(&format!("view missing.xray --no-open --port {port}"));
        assert!(outcome.stderr.contains(&message), "{}", outcome.stderr);
        assert_eq!((outcome.status, &*outcome.stdout), (1, ""));
    }
}

#[test]
#[ignore = "needs node and chromium: run `cargo xtask test`"]
fn the_page_works_in_chromium() {
    run_in_browser("chromium", &["test/flows.test.js", "test/inside.test.js", "test/format.test.js"]);
}

#[test]
#[ignore = "needs node and firefox-esr: run `cargo xtask test`"]
fn the_page_works_in_firefox() {
    run_in_browser("firefox", &["test/flows.test.js", "test/inside.test.js"]);
}

fn run_in_browser(browser: &str, tests: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    scene::write_all(folder.path());
    let output = Command::new("node")
        .args(["--test", "--test-reporter=spec"])
        .args(tests)
        .env("FLIGHTLINE_TEST_BROWSER", browser)
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("web"))
        .env("FLIGHTLINE_TEST_BINARY", crate::binary::flightline())
        .env("FLIGHTLINE_TEST_TRACES", folder.path())
        .output()
        .expect("node should be installed");
    let text =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).concat();
    println!("{text}");
    assert!(output.status.success());
}
