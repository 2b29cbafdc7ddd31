//! The few of Cargo's arguments that matter here. Cargo itself checks them all.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::{CommandFactory, Parser, ValueEnum};

const USAGE: &str = "cargo flightline <COMMAND> [-o FILE] [CARGO ARGS] [-- ARGS]";

const EXAMPLES: &str = "Examples:
  cargo flightline run -- --level 3
  cargo flightline test -o traces/ --package parser
  FLIGHTLINE_FILTER='app::*' FLIGHTLINE_BUDGET=none cargo flightline run --bin app

The other arguments are Cargo's, and the release profile is the default. The build is kept in target/flightline.
It turns on an unstable option of the compiler, -Zinstrument-xray, also on a stable toolchain.
The FLIGHTLINE_* variables apply as they do to `flightline record`.";

/// Builds a Cargo project so that every function can be traced, with no change to it.
#[derive(Parser)]
#[command(name = "cargo-flightline", bin_name = "cargo flightline", version, max_term_width = 110)]
#[command(override_usage = USAGE, after_help = EXAMPLES, arg_required_else_help = true)]
struct OwnArguments {
    #[arg(value_name = "COMMAND")]
    action: Action,

    /// The trace to write, as in FLIGHTLINE_OUTPUT [default: %e.%p.xray]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Action {
    /// Run a program, record it, and say where the time went
    Run,
    /// The same for the tests
    Test,
    /// The same for the benchmarks
    Bench,
    /// Only build, and print the path of each executable; it records when FLIGHTLINE is set
    Build,
}

impl Action {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Test => "test",
            Self::Bench => "bench",
            Self::Build => "build",
        }
    }
}

/// The options whose value may be the next word, which is then not the start of a program's arguments.
const WITH_VALUES: [&str; 16] = [
    "--bench",
    "--bin",
    "--color",
    "--config",
    "--example",
    "--exclude",
    "--features",
    "--jobs",
    "--manifest-path",
    "--message-format",
    "--output",
    "--package",
    "--profile",
    "--target",
    "--target-dir",
    "--test",
];
const LETTERS_WITH_VALUES: &[u8] = b"FZjop";

/// What the user has asked for.
#[derive(Debug)]
pub(super) struct Request {
    pub(super) action: Action,
    pub(super) output: Option<PathBuf>,
    pub(super) has_profile: bool,
    pub(super) targets: Vec<String>,
    pub(super) target_directory: Option<PathBuf>,
    /// Only of a build, whose messages we read.
    pub(super) message_formats: Vec<String>,
    /// Those of `words` that say which project it is and how Cargo is set up.
    pub(super) project: Vec<OsString>,
    /// What goes on to Cargo.
    pub(super) words: Vec<OsString>,
}

/// An option as `--name` or `-n`, and its value.
type Split = Vec<(String, Option<OsString>)>;

/// The options in `word`, of which the last may take its value from `rest`.
fn split(word: &[u8], rest: &mut std::iter::Peekable<impl Iterator<Item = OsString>>) -> Split {
    let owned = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
    let mut next = || rest.next_if(|next| !next.as_bytes().starts_with(b"-") || next.len() == 1);
    if word.starts_with(b"--") {
        let mut parts = word.splitn(2, |&byte| byte == b'=');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
        let value = parts.next().map(owned).or_else(|| WITH_VALUES.contains(&&*name).then(next)?);
        return vec![(name, value)];
    }
    let flags = word[1..].iter().take_while(|letter| !LETTERS_WITH_VALUES.contains(letter)).count();
    let name = |&letter: &u8| format!("-{}", char::from(letter));
    let mut options: Split = word[1..=flags].iter().map(|letter| (name(letter), None)).collect();
    if let [letter, value @ ..] = &word[1 + flags..] {
        let value = value.strip_prefix(b"=").unwrap_or(value);
        options.push((name(letter), if value.is_empty() { next() } else { Some(owned(value)) }));
    }
    options
}

impl Request {
    /// Ends the process, as clap does, on a request for help or wrong usage.
    pub(super) fn parse(words: Vec<OsString>) -> Self {
        let mut words = words.into_iter().peekable();
        // Cargo repeats the name of its subcommand.
        words.next_if(|first| first == "flightline");
        let first = words.next().map(|first| if first == "help" { "--help".into() } else { first });
        if first.as_ref().is_some_and(|first| first == "-o" || first == "--output") {
            refuse("the command comes first, as in `cargo flightline run -o FILE`");
        }
        let mut own: Vec<OsString> = ["cargo-flightline".into()].into_iter().chain(first).collect();
        let mut request = Self {
            action: OwnArguments::parse_from(&own).action,
            output: None,
            has_profile: false,
            targets: Vec::new(),
            target_directory: None,
            message_formats: Vec::new(),
            project: Vec::new(),
            words: Vec::new(),
        };
        let is_option = |word: &OsString| word.len() > 1 && word.as_bytes().starts_with(b"-");
        let is_run = request.action == Action::Run;
        // After `run`, the first word that is no option begins the program's arguments.
        while let Some(word) = words.next_if(|word| word != "--" && (is_option(word) || !is_run)) {
            if !is_option(&word) {
                request.words.push(word);
                continue;
            }
            for (name, value) in split(word.as_bytes(), &mut words) {
                let is_own = matches!(&*name, "-o" | "--output" | "-h" | "--help");
                let option = joined(&name, value.as_deref());
                if is_own {
                    own.push(option);
                } else if request.note(&name, value, &option) {
                    request.words.push(option);
                }
            }
        }
        request.words.extend(words);
        request.output = OwnArguments::parse_from(own).output;
        if request.output.is_some() && request.action == Action::Build {
            refuse("`build` records nothing, so it takes no --output");
        }
        request
    }

    /// Says whether Cargo is to get the option.
    fn note(&mut self, name: &str, value: Option<OsString>, option: &OsStr) -> bool {
        let text = |value: OsString| value.to_string_lossy().into_owned();
        match (name, value) {
            ("-r" | "--release" | "--profile", _) => self.has_profile = true,
            ("--manifest-path" | "--config" | "--offline" | "--frozen" | "-Z", _) => {
                self.project.push(option.to_owned());
            }
            ("--target", Some(target)) => self.targets.push(text(target)),
            ("--target-dir", Some(directory)) => {
                self.target_directory = Some(directory.into());
                return false;
            }
            ("--message-format", Some(format)) if self.action == Action::Build => {
                self.message_formats.push(text(format));
                return false;
            }
            _ => {}
        }
        true
    }
}

fn refuse(problem: &str) -> ! {
    OwnArguments::command().error(clap::error::ErrorKind::ArgumentConflict, problem).exit()
}

fn joined(name: &str, value: Option<&OsStr>) -> OsString {
    value.map_or_else(|| name.into(), |value| [name.as_ref(), value].join("=".as_ref()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Request {
        Request::parse(line.split(' ').map(OsString::from).collect())
    }

    fn for_cargo(request: &Request) -> String {
        request.words.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn every_spelling_of_an_option_is_understood() {
        for line in ["test -o t -p a -r", "test -rpa -ot", "test --output=t --release", "test x -qo t -r"] {
            let request = parse(line);
            assert_eq!((request.output, request.has_profile), (Some("t".into()), true), "{line}");
        }
        let request =
            parse("flightline build --target-dir d -vFr,s --config k=v --message-format short -j 2");
        assert_eq!(for_cargo(&request), "-v -F=r,s --config=k=v -j=2");
        assert_eq!((request.target_directory, request.has_profile), (Some("d".into()), false));
        assert_eq!(
            (request.project, request.message_formats),
            (vec!["--config=k=v".into()], vec!["short".into()])
        );
    }

    #[test]
    fn the_arguments_of_the_program_are_left_alone() {
        for rest in ["-- -o t --release --help", "input -o t -r --target-dir d", "- -h"] {
            let request = parse(&format!("run --bin app {rest}"));
            assert_eq!(for_cargo(&request), format!("--bin=app {rest}"));
            assert_eq!((request.output, request.has_profile, request.target_directory), (None, false, None));
        }
    }
}
