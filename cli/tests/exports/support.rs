//! A folder to run commands in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Runs a command that must succeed.
pub(crate) fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed: {}", text(&output.stderr));
    output
}

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder that holds `trace` as `t.xray`.
    pub(crate) fn with(trace: Vec<u8>) -> Self {
        let folder = Self::new();
        folder.write("t.xray", trace);
        folder
    }

    /// A folder that holds one of the test programs.
    pub(crate) fn with_program(name: &str) -> Self {
        let folder = Self::new();
        fs::copy(workspace().join("cli/tests/exports/programs").join(name), folder.path(name)).unwrap();
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Renames the trace that clang's runtime wrote with `xray_logfile_base=log.` to `t.xray`.
    pub(crate) fn rename_log(&self) {
        let mut names = fs::read_dir(self.0.path()).unwrap().map(|entry| entry.unwrap().file_name());
        let log = names.find(|name| name.to_string_lossy().starts_with("log.")).unwrap();
        fs::rename(self.0.path().join(log), self.path("t.xray")).unwrap();
    }

    /// A command line of plain words. `flightline` is the one under test.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = match words.next().unwrap() {
            "flightline" => Command::new(crate::binary::flightline()),
            local if local.starts_with("./") => Command::new(self.path(local)),
            other => Command::new(other),
        };
        command.args(words).current_dir(self.0.path());
        command
    }

    pub(crate) fn stdout(&self, line: &str) -> String {
        text(&succeed(&mut self.command(line)).stdout)
    }

    pub(crate) fn stderr(&self, line: &str) -> String {
        text(&succeed(&mut self.command(line)).stderr)
    }

    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.stdout(line)).unwrap()
    }

    /// Asserts that the command ends with `status` and names the `cause`.
    #[track_caller]
    pub(crate) fn refuses(&self, line: &str, status: i32, cause: &str) {
        let output = self.command(line).output().unwrap();
        let message = text(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{line}: {message}");
        assert!(message.contains(cause), "{line}: {message}");
    }
}

/// The `columns` of each object in a JSON array, as one line of words.
pub(crate) fn rows(array: &Value, columns: &[&str]) -> Vec<String> {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let row = |row: &Value| columns.iter().map(|&column| word(&row[column])).collect::<Vec<_>>().join(" ");
    array.as_array().unwrap().iter().map(row).collect()
}
