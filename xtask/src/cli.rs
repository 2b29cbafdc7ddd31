//! The `flightline` command, as tasks use it: to count calls, and as the timeline's server.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

/// The number of calls of each function in `trace`, by name.
pub(crate) fn call_counts(sh: &Shell, flightline: &Path, trace: &Path) -> Result<BTreeMap<String, u64>> {
    let account = report(sh, flightline, "account", trace)?;
    let mut counts = BTreeMap::new();
    for row in account["functions"].as_array().context("the account has no functions")? {
        let (name, count) = row["name"].as_str().zip(row["count"].as_u64()).context("a row is incomplete")?;
        *counts.entry(name.to_owned()).or_default() += count;
    }
    Ok(counts)
}

/// The JSON of the report that `words` ask for.
pub(crate) fn report(sh: &Shell, flightline: &Path, words: &str, trace: &Path) -> Result<serde_json::Value> {
    let words = words.split(' ');
    let output =
        cmd!(sh, "{flightline} {words...} {trace} --format json").quiet().ignore_status().output()?;
    ensure!(output.status.success(), "the report failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

pub(crate) fn dropped_calls(sh: &Shell, flightline: &Path, trace: &Path) -> Result<u64> {
    report(sh, flightline, "info", trace)?["dropped_calls"]
        .as_u64()
        .context("`info` does not count the dropped calls")
}

/// A running `flightline view`, which ends when this is dropped.
pub(crate) struct Viewer {
    child: Child,
    address: String,
}

impl Viewer {
    /// Returns once it is ready. It keeps its indexes below `cache`.
    pub(crate) fn start(flightline: &Path, trace: &Path, cache: &Path) -> Result<Self> {
        let mut command = Command::new(flightline);
        command
            .args(["view", "--no-open", "--port=0"])
            .arg(trace)
            .env("XDG_CACHE_HOME", cache)
            .stdout(Stdio::piped());
        let mut viewer = Self { child: command.spawn()?, address: String::new() };
        let mut url = String::new();
        BufReader::new(viewer.child.stdout.take().context("its output is piped")?).read_line(&mut url)?;
        let address = url.trim_end().trim_end_matches('/').strip_prefix("http://");
        viewer.address = address.context("the viewer printed no URL")?.to_owned();
        Ok(viewer)
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn get(&self, path: &str) -> Result<String> {
        Ok(String::from_utf8(self.request("GET", path, "")?)?)
    }

    pub(crate) fn post(&self, path: &str, json: &str) -> Result<Vec<u8>> {
        self.request("POST", path, json)
    }

    /// The body of the reply, which must be a success.
    fn request(&self, method: &str, path: &str, json: &str) -> Result<Vec<u8>> {
        let (address, line) = (&self.address, format!("{method} /{}", path.trim_start_matches('/')));
        let mut stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let head =
            format!("Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {}", json.len());
        stream.write_all(format!("{line} HTTP/1.0\r\n{head}\r\n\r\n{json}").as_bytes())?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply)?;
        ensure!(reply.get(9..12) == Some(b"200"), "{line} failed: {}", String::from_utf8_lossy(&reply));
        let head_end =
            reply.windows(4).position(|bytes| bytes == b"\r\n\r\n").context("the reply has no body")?;
        Ok(reply.split_off(head_end + 4))
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
