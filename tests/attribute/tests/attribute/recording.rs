//! Runs a program with recording on, and reads its trace.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use flightline_analysis::walk::{self, Detail, Entry, Event, Poll, Visitor};
use flightline_analysis::{Selection, Thread, Trace};
use flightline_format::Value;
use flightline_format::event::TaskOutcome;
use tempfile::TempDir;

use crate::build::stdout;

#[derive(Debug, Default)]
pub(crate) struct Call {
    pub(crate) name: String,
    /// Where the function is defined.
    pub(crate) line: u32,
    pub(crate) thread: usize,
    /// An index into [`Recording::calls`].
    pub(crate) parent: Option<usize>,
    pub(crate) depth: usize,
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) site: Option<(String, u32)>,
    pub(crate) poll: Option<Poll>,
    /// `name=value` for each argument, and `name:value` for each property.
    pub(crate) values: Vec<String>,
}

pub(crate) struct Recording {
    pub(crate) stdout: String,
    /// Thread by thread, in order of entry.
    pub(crate) calls: Vec<Call>,
    /// Each text, and whether it was cut.
    pub(crate) marks: Vec<(String, bool)>,
    pub(crate) endings: Vec<(u64, TaskOutcome)>,
    folder: TempDir,
}

/// The command for one of the programs in `src/`.
pub(crate) fn asynchronous(program: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_asynchronous"));
    command.arg(program);
    command
}

impl Recording {
    pub(crate) fn of(mut command: Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut recording =
            Self { stdout: String::new(), calls: vec![], marks: vec![], endings: vec![], folder };
        command.envs([("FLIGHTLINE", "stream"), ("FLIGHTLINE_ON_FULL", "wait")]);
        recording.stdout = stdout(command.env("FLIGHTLINE_OUTPUT", recording.path()));

        let trace = Trace::open(&[recording.path()], &|_, _| {}).unwrap();
        assert!(trace.is_complete() && trace.warnings().is_empty(), "{:?}", trace.warnings());
        let mut reader = Reader { trace: &trace, recording: &mut recording, thread: 0, open: Vec::new() };
        walk::threads(&trace, &Selection::all(&trace), &|_, _| {}, &mut reader).unwrap();
        recording
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.folder.path().join("trace.xray")
    }

    /// One line for each call: its name, indented by its depth, and its values.
    pub(crate) fn outline(&self) -> Vec<String> {
        let line =
            |call: &Call| format!("{}{} {}", "  ".repeat(call.depth), call.name, call.values.join(" "));
        self.calls.iter().map(|call| line(call).trim_end().to_owned()).collect()
    }

    /// The polls of each asynchronous call of the function whose name ends in `suffix`, in order of time.
    pub(crate) fn tasks(&self, suffix: &str) -> BTreeMap<u64, Vec<&Call>> {
        let mut tasks = BTreeMap::<_, Vec<_>>::new();
        for call in self.calls.iter().filter(|call| call.name.ends_with(suffix)) {
            tasks.entry(call.poll.expect("the call is a poll").task).or_default().push(call);
        }
        for polls in tasks.values_mut() {
            polls.sort_by_key(|poll| poll.start);
            assert!(
                polls.iter().enumerate().all(|(index, call)| call.poll.unwrap().first == (index == 0)),
                "{polls:?}"
            );
        }
        tasks
    }

    /// How `task` ended, which the trace must say exactly once.
    #[track_caller]
    pub(crate) fn outcome(&self, task: u64) -> TaskOutcome {
        let endings: Vec<_> = self.endings.iter().filter(|ending| ending.0 == task).collect();
        assert_eq!(endings.len(), 1, "{endings:?}");
        endings[0].1
    }

    /// Has both versions of `llvm-xray` read the trace, and count the calls that we do.
    pub(crate) fn check_with_llvm_xray(&self) {
        flightline_tests::xray::assert_accepted(&flightline_tests::Trace::read(&self.path()));
    }
}

struct Reader<'a> {
    trace: &'a Trace,
    recording: &'a mut Recording,
    thread: usize,
    open: Vec<usize>,
}

impl Reader<'_> {
    fn innermost(&mut self) -> &mut Call {
        &mut self.recording.calls[*self.open.last().expect("a call is open")]
    }
}

impl Visitor for Reader<'_> {
    fn begin_thread(&mut self, _thread: &Thread) {
        self.thread += 1;
    }

    fn enter(&mut self, entry: &Entry) {
        let function = self.trace.function(entry.function);
        self.recording.calls.push(Call {
            name: function.name.clone(),
            line: function.line.unwrap_or(0),
            thread: self.thread,
            parent: self.open.last().copied(),
            depth: self.open.len(),
            start: entry.time,
            ..Call::default()
        });
        self.open.push(self.recording.calls.len() - 1);
    }

    fn exit(&mut self, call: &walk::Call) {
        assert!(call.is_whole(), "{:?}", self.innermost());
        let site = call.site.map(|site| self.trace.site(site)).map(|site| (site.file.clone(), site.line));
        let ours = self.innermost();
        (ours.end, ours.site, ours.poll) = (call.end, site, call.poll);
        self.open.pop();
    }

    fn event(&mut self, _time: u64, event: &Event<'_>) {
        match *event {
            Event::Detail(Detail::Argument { name, value }) => {
                self.innermost().values.push(format!("{name}={}", show(value)))
            }
            Event::Detail(Detail::Property { name, value }) => {
                self.innermost().values.push(format!("{name}:{}", show(value)))
            }
            Event::Mark { text, cut, .. } => self.recording.marks.push((text.to_owned(), cut)),
            Event::TaskEnd { task, outcome, .. } => self.recording.endings.push((task, outcome)),
            _ => {}
        }
    }
}

/// As a Rust literal, so that types can be told apart.
fn show(value: Value<'_>) -> String {
    match value {
        Value::Unsigned(number) => number.to_string(),
        Value::WideUnsigned(number) => format!("{number}u128"),
        Value::Signed(number) => format!("{number:+}"),
        Value::WideSigned(number) => format!("{number}i128"),
        Value::Float(number) => format!("{number:?}"),
        Value::Bool(truth) => truth.to_string(),
        Value::Char(character) => format!("{character:?}"),
        Value::Text(text) => format!("{:?}{}", text.as_str(), if text.is_cut() { "…" } else { "" }),
    }
}
