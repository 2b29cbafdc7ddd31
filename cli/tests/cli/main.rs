//! The `flightline` command, run as a user runs it.

mod binary;
mod clang;
mod diff;
mod errors;
mod frames;
mod inputs;
mod inside;
mod losses;
mod manual;
mod omissions;
mod overhead;
mod recover;
mod reports;
#[path = "../../../analysis/src/testing.rs"]
mod testing;
mod text;
mod view;
mod waits;
mod whole_program;

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// A scratch directory in which the command is run.
struct Desk(TempDir);

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A desk on which `t.xray` is this trace.
    fn with(trace: &testing::TraceBuilder) -> Self {
        let desk = Self::new();
        desk.write("t.xray", &trace.bytes());
        desk
    }

    /// A desk with a copy of a folder of the files that the runtime once wrote.
    fn with_kept(folder: &str) -> Self {
        let desk = Self::new();
        let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/kept/version-1").join(folder);
        for path in kept.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file())
        {
            std::fs::copy(&path, desk.path().join(path.file_name().unwrap())).unwrap();
        }
        desk
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    /// The command with these arguments, which are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(binary::flightline());
        command.args(arguments.split_whitespace()).current_dir(self.path());
        command.env_remove("COLUMNS").env_remove("CLICOLOR_FORCE").env(
            "XDG_CACHE_HOME",
            format!("{}{}/.cache", binary::by_system("", "Z:"), self.path().display()),
        );
        command
    }

    fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// The output of a command that must succeed.
    fn text(&self, arguments: &str) -> String {
        let outcome = self.run(arguments);
        assert_eq!(outcome.status, 0, "{arguments}: {}", outcome.stderr);
        outcome.stdout
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} --format json"))).unwrap()
    }

    fn dump(&self, arguments: &str) -> Vec<Value> {
        let lines = self.text(&format!("dump {arguments} --format json"));
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().expect("no signal ends it"), stdout, stderr }
    }
}

/// For each object of the array, an array of these fields.
fn fields(objects: &Value, names: &str) -> Value {
    let pick = |object: &Value| names.split(',').map(|name| object[name].clone()).collect::<Value>();
    objects.as_array().unwrap().iter().map(pick).collect()
}

/// `text` with the separator that the command puts in the paths that it makes.
fn native(text: &str) -> String {
    text.replace('/', binary::by_system("/", "\\"))
}
