//! Runs a program in a directory of its own.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::Trace;

/// Far longer than any program here needs: reaching it means a hang.
const HANG: Duration = Duration::from_secs(120);

/// The words that start the emulator in `FLIGHTLINE_TEST_RUNNER`, or none.
pub fn runner() -> String {
    std::env::var("FLIGHTLINE_TEST_RUNNER").unwrap_or_default()
}

/// What stands in for `program` in the folder `FLIGHTLINE_TEST_PROGRAMS`, if that is set and has it.
fn for_system_under_test(program: &OsStr) -> PathBuf {
    let in_folder = |folder: OsString| Some(Path::new(&folder).join(Path::new(program).file_name()?));
    let stand_in = std::env::var_os("FLIGHTLINE_TEST_PROGRAMS").and_then(in_folder);
    stand_in.filter(|path| path.exists()).unwrap_or(program.into())
}

/// A program that is about to run, with none of the caller's Flightline or XRay variables.
pub struct Run {
    /// For what the methods here do not cover.
    pub command: Command,
    scratch: Arc<TempDir>,
}

impl Run {
    /// It is run by the [`runner`], if there is one.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self::under("", program)
    }

    /// The same, started by the command that the words of `wrapper` make.
    pub fn under(wrapper: &str, program: impl AsRef<OsStr>) -> Self {
        Self::through(&format!("{wrapper} {}", runner()), program)
    }

    /// A program of this machine's own, which needs no emulator.
    pub fn native(program: impl AsRef<OsStr>) -> Self {
        Self::through("", program)
    }

    fn through(runner: &str, program: impl AsRef<OsStr>) -> Self {
        let program = for_system_under_test(program.as_ref());
        let mut words = runner.split_whitespace().map(OsStr::new).chain([program.as_os_str()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).env_remove("RUST_BACKTRACE");
        for (name, _) in std::env::vars_os() {
            if ["FLIGHTLINE", "XRAY_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        // A shell's `&` and `nohup` have these ignored, and children would inherit that.
        let heed_signals = || {
            for signal in
                [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2]
            {
                // SAFETY: the default action is no function.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: `signal` may be called between `fork` and `exec`.
        unsafe { command.pre_exec(heed_signals) };
        let scratch = Arc::new(TempDir::new().unwrap());
        fs::create_dir(scratch.path().join("work")).unwrap();
        command.current_dir(scratch.path().join("work"));
        Self { command, scratch }
    }

    /// Adds arguments, with spaces between them.
    pub fn args(mut self, words: &str) -> Self {
        self.command.args(words.split_whitespace());
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets `FLIGHTLINE_<name>`.
    pub fn set(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env(&format!("FLIGHTLINE_{name}"), value)
    }

    /// Records in `mode` to `t.xray`.
    pub fn mode(self, mode: &str) -> Self {
        self.env("FLIGHTLINE", mode).set("OUTPUT", "t.xray")
    }

    /// Streams to `t.xray`.
    pub fn stream(self) -> Self {
        self.mode("stream")
    }

    /// A path in the program's directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join("work").join(name)
    }

    /// Starts it. Its standard input is a pipe.
    pub fn spawn(mut self) -> Running {
        let log = |name| File::create(self.scratch.path().join(name)).unwrap();
        let child =
            self.command.stdin(Stdio::piped()).stdout(log("stdout")).stderr(log("stderr")).spawn().unwrap();
        Running { child, scratch: self.scratch }
    }

    /// Runs it to its end, whatever that is.
    pub fn finish(self) -> Finished {
        self.spawn().finish()
    }

    /// Runs it to its end, which must be a success.
    #[track_caller]
    pub fn succeed(self) -> Finished {
        self.spawn().succeed()
    }
}

/// A program that has been started. Dropping it kills it.
pub struct Running {
    child: Child,
    scratch: Arc<TempDir>,
}

impl Running {
    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// A path in its directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join("work").join(name)
    }

    /// What it has printed so far on `stdout` or `stderr`.
    pub fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.scratch.path().join(name)).unwrap()).into_owned()
    }

    /// Waits until `ready` holds.
    #[track_caller]
    pub fn wait_until(&self, mut ready: impl FnMut() -> bool) {
        let began = Instant::now();
        while !ready() {
            assert!(began.elapsed() < HANG, "hung: {}{}", self.log("stdout"), self.log("stderr"));
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Waits until it has printed `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.wait_until(|| self.log("stdout").contains(text));
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: i32) {
        // SAFETY: no arguments are pointers, and the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.pid() as i32, signal) }, 0);
    }

    /// Sends it a line, and waits until it has printed `done` once more.
    #[track_caller]
    pub fn tell(&self, line: &str) {
        let done = || self.log("stdout").matches("done\n").count();
        let before = done();
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        self.wait_until(|| done() > before);
    }

    /// Runs `flightline control` on it, in its directory.
    pub fn try_control(&self, words: &str) -> Output {
        let mut command = Command::new(cli_path());
        command.args(["control", &self.pid().to_string()]).args(words.split_whitespace());
        command.current_dir(self.path("")).output().unwrap()
    }

    /// The same, which must succeed. Gives the JSON.
    #[track_caller]
    pub fn control(&self, words: &str) -> serde_json::Value {
        let output = self.try_control(&format!("{words} --format json"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Closes its standard input, which lets a program that waits there go on.
    pub fn release(&mut self) {
        self.child.stdin = None;
    }

    /// Releases it, and waits for its end.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        self.release();
        self.wait()
    }

    /// Waits for its end without releasing it.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let began = Instant::now();
        let status = loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                break status;
            }
            assert!(began.elapsed() < HANG, "hung: {}{}", self.log("stdout"), self.log("stderr"));
            std::thread::sleep(Duration::from_millis(1));
        };
        // An emulator has its own say about a signal.
        let stderr =
            self.log("stderr").split_inclusive('\n').filter(|line| !line.starts_with("qemu:")).collect();
        Finished {
            status,
            pid: self.pid(),
            stdout: self.log("stdout"),
            stderr,
            scratch: self.scratch.clone(),
        }
    }

    /// Releases it, and waits for its end, which must be a success.
    #[track_caller]
    pub fn succeed(self) -> Finished {
        let finished = self.finish();
        assert!(finished.status.success(), "{}: {}{}", finished.status, finished.stdout, finished.stderr);
        finished
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A program that has ended. Its directory lasts as long as this.
pub struct Finished {
    /// How it ended.
    pub status: ExitStatus,
    /// Its process id.
    pub pid: u32,
    /// What it printed.
    pub stdout: String,
    /// What it printed there.
    pub stderr: String,
    scratch: Arc<TempDir>,
}

impl Finished {
    /// A path in its directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join("work").join(name)
    }

    /// The names in its directory, sorted.
    pub fn files(&self) -> Vec<String> {
        let names = fs::read_dir(self.path("")).unwrap().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The bytes of all files in its directory.
    pub fn size_of_files(&self) -> u64 {
        self.files().iter().map(|name| self.path(name).metadata().unwrap().len()).sum()
    }

    /// The names of the traces in its directory, oldest first.
    pub fn trace_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.files().into_iter().filter(|name| name.ends_with(".xray")).collect();
        names.sort_by_key(String::len);
        names
    }

    /// The trace `name`.
    #[track_caller]
    pub fn read(&self, name: &str) -> Trace {
        assert!(self.path(name).exists(), "no {name} among {:?}: {}", self.files(), self.stderr);
        Trace::read(&self.path(name))
    }

    /// Its only trace.
    #[track_caller]
    pub fn trace(&self) -> Trace {
        let names = self.trace_names();
        assert_eq!(names.len(), 1, "{:?}: {}", self.files(), self.stderr);
        self.read(&names[0])
    }

    /// The signal that ended it.
    pub fn signal(&self) -> Option<i32> {
        self.status.signal()
    }

    /// The number that it printed as `key=number`.
    #[track_caller]
    pub fn number(&self, key: &str) -> u64 {
        let value = self.stdout.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        value.unwrap_or_else(|| panic!("no {key} in {:?}", self.stdout)).parse().unwrap()
    }
}

/// The `flightline` command: `FLIGHTLINE_TEST_CLI`, or else that of this checkout, built if need be.
pub fn cli_path() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| {
        if let Some(path) = std::env::var_os("FLIGHTLINE_TEST_CLI") {
            return path.into();
        }
        // With the features of `cargo test --workspace`, so that after that there is nothing to build.
        let arguments = ["build", "--workspace", "--tests", "--bins", "--message-format=json"];
        let mut cargo = Command::new(env!("CARGO"));
        let built = cargo.args(arguments).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<serde_json::Value>();
        let mut programs =
            messages.filter_map(|message| Some(PathBuf::from(message.unwrap()["executable"].as_str()?)));
        programs.find(|path| path.ends_with("flightline")).expect("cargo built the command")
    })
}

/// Runs the `flightline` command with `words` and then `paths`.
pub fn cli(words: &str, paths: &[&Path]) -> Output {
    Command::new(cli_path()).args(words.split_whitespace()).args(paths).output().unwrap()
}

/// The JSON of a report, which must succeed.
#[track_caller]
pub fn cli_json(words: &str, paths: &[&Path]) -> serde_json::Value {
    let output = cli(&format!("{words} --format json"), paths);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
