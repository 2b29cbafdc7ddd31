//! Compiles the files in `programs/` with rustc itself, which takes a second where a Cargo project would take ten.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

/// A build of the runtime.
pub(crate) struct Runtime {
    library: PathBuf,
    /// What Cargo said of each crate that it built.
    messages: Vec<Value>,
}

pub(crate) static DEFAULT: LazyLock<Runtime> = LazyLock::new(|| Runtime::build("release", ""));
pub(crate) static OFF: LazyLock<Runtime> = LazyLock::new(|| Runtime::build("release", "off,itt"));
pub(crate) static ITT: LazyLock<Runtime> = LazyLock::new(|| Runtime::build("release", "itt"));
pub(crate) static DEBUG: LazyLock<Runtime> = LazyLock::new(|| Runtime::build("dev", ""));

/// The flags that give a program other people's attribute macros, and those of `programs/other_macros.rs`.
static OTHER_MACROS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let names = ["async-recursion", "async-trait", "tracing", "tracing-subscriber"];
    // This package has no library. It is named so that its dependencies get their features.
    let packages = names.iter().chain([&env!("CARGO_PKG_NAME")]).map(|name| format!("--package={name}"));
    let messages = messages_of(cargo_build("release").arg("--lib").args(packages));
    let ours = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libother_macros.so");
    let mut rustc = Command::new("rustc");
    stdout(
        rustc
            .args(["--edition=2024", "--crate-type=proc-macro", "-o"])
            .arg(&ours)
            .arg(programs().join("other_macros.rs")),
    );

    let mut flags = vec![format!("--extern=other_macros={}", ours.display())];
    for name in names.map(|name| name.replace('-', "_")) {
        let library = Path::new(artifact(&messages, &name)["filenames"][0].as_str().unwrap());
        flags.push(format!("--extern={name}={}", library.display()));
        flags.push(format!("-Ldependency={}", library.with_file_name("").display()));
    }
    flags
});

fn cargo_build(profile: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--profile", profile, "--message-format=json"]);
    cargo.arg("--target-dir").arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("attribute"));
    // With bitcode, the same library serves builds with and without LTO.
    cargo.env("RUSTFLAGS", "-Cembed-bitcode=yes");
    cargo
}

fn messages_of(cargo: &mut Command) -> Vec<Value> {
    stdout(cargo).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn artifact<'a>(messages: &'a [Value], name: &str) -> &'a Value {
    messages
        .iter()
        .find(|message| message["target"]["name"] == name && message["filenames"].is_array())
        .unwrap()
}

impl Runtime {
    fn build(profile: &str, features: &str) -> Self {
        let messages =
            messages_of(cargo_build(profile).args(["--package=flightline", "--features", features]));
        let mut runtime = Self { library: PathBuf::new(), messages };

        // Builds with other features share the `.rlib` that Cargo lists. Only the `.rmeta` has this one's own name.
        let files = artifact(&runtime.messages, "flightline")["filenames"].as_array().unwrap();
        let metadata = files.iter().filter_map(Value::as_str).find(|file| file.ends_with(".rmeta")).unwrap();
        runtime.library = Path::new(metadata).with_extension("rlib");
        runtime
    }

    /// The source folder of a crate that went into this build.
    pub(crate) fn source_of(&self, name: &str) -> PathBuf {
        Path::new(artifact(&self.messages, name)["manifest_path"].as_str().unwrap()).with_file_name("")
    }
}

pub(crate) fn programs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("programs")
}

/// What a command that must succeed prints.
#[track_caller]
pub(crate) fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A copy of one program, as `app.rs` in a folder of its own.
pub(crate) struct Program {
    folder: TempDir,
    edition: u32,
    runtime: &'static Runtime,
    other_crates: &'static [String],
}

impl Program {
    /// `path` counts from `programs/`.
    pub(crate) fn new(path: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::copy(programs().join(path), folder.path().join("app.rs")).unwrap();
        Self { folder, edition: 2024, runtime: &DEFAULT, other_crates: &[] }
    }

    pub(crate) fn edition(self, edition: u32) -> Self {
        Self { edition, ..self }
    }

    pub(crate) fn runtime(self, runtime: &'static Runtime) -> Self {
        Self { runtime, ..self }
    }

    pub(crate) fn beside_macros(self) -> Self {
        Self { other_crates: &OTHER_MACROS, ..self }
    }

    pub(crate) fn source(&self) -> String {
        fs::read_to_string(self.folder.path().join("app.rs")).unwrap()
    }

    /// The same program with each line that applies or imports the attribute left empty.
    pub(crate) fn untraced(self) -> Self {
        let is_ours = |line: &str| {
            let is_attribute =
                line.starts_with("#[") && (line.contains("traced") || line.contains("renamed_attribute"));
            is_attribute || line.starts_with("use flightline::traced")
        };
        let source = self.source();
        let lines: Vec<_> = source.lines().map(|line| if is_ours(line.trim()) { "" } else { line }).collect();
        fs::write(self.folder.path().join("app.rs"), lines.join("\n")).unwrap();
        self
    }

    pub(crate) fn executable(&self) -> PathBuf {
        self.folder.path().join("app")
    }

    fn compile(&self, compiler: &str, flags: &[&str]) -> Output {
        let library = &self.runtime.library;
        let mut command = Command::new(compiler);
        command
            .current_dir(&self.folder)
            .args(["app.rs", &format!("--edition={}", self.edition)])
            .args(self.other_crates)
            .args(flags);
        command.arg(format!("--extern=flightline={}", library.display()));
        command.arg(format!("-Ldependency={}", library.with_file_name("").display()));
        command.output().unwrap_or_else(|error| panic!("cannot run {compiler}: {error}"))
    }

    /// Builds the program, and gives a command that runs it with recording off.
    #[track_caller]
    pub(crate) fn build(&self, flags: &[&str]) -> Command {
        let output = self.compile("rustc", flags);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        self.command()
    }

    /// Another command that runs the program that was built.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(self.executable());
        command.current_dir(&self.folder).env_remove("FLIGHTLINE");
        command
    }

    /// The documentation tests that rustdoc finds.
    pub(crate) fn examples(&self) -> Vec<String> {
        let listed =
            String::from_utf8(self.compile("rustdoc", &["--test", "--test-args=--list"]).stdout).unwrap();
        listed.lines().filter(|line| line.ends_with(": test")).map(String::from).collect()
    }

    /// The text of the compiler's errors.
    pub(crate) fn errors(&self, flags: &[&str]) -> String {
        String::from_utf8(self.compile("rustc", &[flags, &["--emit=metadata", "-Awarnings"]].concat()).stderr)
            .unwrap()
    }

    /// The line and code of each warning and error, in order.
    pub(crate) fn diagnostics(&self, compiler: &str, flags: &[&str]) -> Vec<(u64, String)> {
        let output = self.compile(compiler, &[flags, &["--emit=metadata", "--error-format=json"]].concat());
        let parse = |line: &str| {
            let diagnostic: Value =
                serde_json::from_str(line).unwrap_or_else(|_| panic!("{compiler}: {line}"));
            let span = diagnostic["spans"].as_array()?.iter().find(|span| span["is_primary"] == true);
            let code = diagnostic["code"]["code"].as_str().or(diagnostic["message"].as_str())?;
            let is_summary = code.starts_with("aborting") || diagnostic["level"] != "error";
            let line = span.and_then(|span| span["line_start"].as_u64()).or((!is_summary).then_some(0))?;
            Some((line, code.to_owned()))
        };
        let mut diagnostics: Vec<_> =
            String::from_utf8(output.stderr).unwrap().lines().filter_map(parse).collect();
        diagnostics.sort();
        diagnostics
    }
}
