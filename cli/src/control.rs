//! `flightline control`: asks a running process about its recording, or changes that.

pub(crate) mod client;
mod find;
mod print;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flightline_format::control::request;

use self::client::{Request, Status};
pub(crate) use self::find::{all_listeners, listeners_of, users_of};
use crate::input::parse_pid;
use crate::output::Format;
use crate::record::anchored;
use crate::recover::first_free;
use crate::terminal::warn;

const EXAMPLES: &str = "Examples:
  FLIGHTLINE_CONTROL=1 ./server &                  it takes control, with recording off
  flightline control                               list the processes that can be reached
  flightline control 4711 start --mode flight
  flightline control 4711 filter 'app::*,-app::math::*'
  flightline control 4711 snapshot -o now.xray
  flightline control 4711 stop";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_subcommand = true, subcommand_value_name = "ACTION")]
#[command(
    subcommand_help_heading = "Actions",
    override_usage = "flightline control [OPTIONS] [PID [ACTION]]"
)]
pub(crate) struct Args {
    /// The process; without one, all that can be reached are listed
    #[arg(value_parser = parse_pid)]
    pid: Option<u32>,

    #[command(subcommand)]
    action: Option<Action>,

    /// The form of the output
    #[arg(long, value_enum, default_value_t, ignore_case = true, global = true)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Say what it is recording; this is the default
    Status,
    /// Start a recording, with the process's own settings for those that are not given
    Start(Box<StartArgs>),
    /// Finish the recording; in flight mode, with a last snapshot
    Stop,
    /// Save what the rings hold, in flight mode
    Snapshot {
        /// The file to write [default: the recording's next numbered snapshot]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Replace the filter, for this recording and the next; '' lets every function through
    Filter {
        /// Globs on function names, as in FLIGHTLINE_FILTER: app::*,-app::math::*
        #[arg(allow_hyphen_values = true)]
        globs: String,
    },
}

#[derive(Clone, Copy, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    /// Write everything
    Stream,
    /// Keep the recent past in memory
    Flight,
}

impl Mode {
    pub(crate) fn start(self) -> Request {
        let word = match self {
            Self::Stream => "stream",
            Self::Flight => "flight",
        };
        Request::new(request::START).with("FLIGHTLINE", word)
    }
}

/// Declares an option for each setting that the process checks itself.
macro_rules! start_args {
    ($($(#[$doc:meta])* $field:ident $value:literal $variable:literal)*) => {
        #[derive(clap::Args)]
        #[command(after_help = "Each option takes what its FLIGHTLINE_* variable takes.")]
        struct StartArgs {
            /// What to record [default: as the process was started, or else stream]
            #[arg(long, ignore_case = true)]
            mode: Option<Mode>,

            /// The trace to write, or a directory for it [default: as the process was started]
            #[arg(short, long, value_name = "FILE")]
            output: Option<PathBuf>,

            /// A directory for rings that outlive SIGKILL
            #[arg(long, value_name = "DIR")]
            persist: Option<PathBuf>,

            $($(#[$doc])* #[arg(long, value_name = $value)] $field: Option<OsString>,)*
        }

        impl StartArgs {
            fn settings(&self) -> impl Iterator<Item = (&'static str, &OsString)> {
                [$(($variable, &self.$field)),*].into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)))
            }
        }
    };
}

start_args! {
    /// Record only these functions, such as app::*,-app::math::*
    #[arg(allow_hyphen_values = true)]
    filter "GLOBS" "FLIGHTLINE_FILTER"
    /// Leave out shorter calls, such as 5us
    min_duration "TIME" "FLIGHTLINE_MIN_DURATION"
    /// Leave out deeper calls
    max_depth "N" "FLIGHTLINE_MAX_DEPTH"
    /// Mute hot functions until tracing costs no more than this, such as 2%, or none
    budget "SHARE" "FLIGHTLINE_BUDGET"
    /// In flight mode, take a snapshot when something is slow, such as 'frame>20ms'
    trigger "RULES" "FLIGHTLINE_TRIGGER"
    /// In flight mode, the signal that takes a snapshot, or none
    signal "SIGNAL" "FLIGHTLINE_SIGNAL"
    /// The size of each thread's ring, such as 16MiB
    buffer "SIZE" "FLIGHTLINE_BUFFER"
    /// What a thread does when its ring is full: drop or wait
    on_full "WHAT" "FLIGHTLINE_ON_FULL"
    /// A disk budget, such as 2GiB
    max_size "SIZE" "FLIGHTLINE_MAX_SIZE"
    /// What else to record, such as off-cpu,allocations,wakes
    counters "LIST" "FLIGHTLINE_COUNTERS"
    /// Samples: off, on, or a rate such as 1kHz
    sample "RATE" "FLIGHTLINE_SAMPLE"
    /// Where time comes from: auto, tsc or monotonic
    clock "CLOCK" "FLIGHTLINE_CLOCK"
    /// A core to pin the writer to
    writer_cpu "N" "FLIGHTLINE_WRITER_CPU"
}

impl StartArgs {
    fn request(&self) -> std::io::Result<Request> {
        let mut request = self.mode.map_or_else(|| Request::new(request::START), Mode::start);
        if let Some(output) = &self.output {
            request = request.with("FLIGHTLINE_OUTPUT", anchored(output.clone())?);
        }
        if let Some(directory) = &self.persist {
            request = request.with("FLIGHTLINE_PERSIST", std::path::absolute(directory)?);
        }
        // A blank value would count as unset, and leave the process's own filter in force.
        Ok(self.settings().fold(request, |request, (name, value)| match name {
            "FLIGHTLINE_FILTER" if value.is_empty() => request.with(name, "*"),
            _ => request.with(name, value),
        }))
    }
}

impl Action {
    /// `saved` are the files that other copies of the runtime in process `pid` have just written.
    fn request(&self, pid: u32, saved: &[Status]) -> std::io::Result<Request> {
        Ok(match self {
            Self::Status => Request::new(request::STATUS),
            Self::Start(args) => args.request()?,
            Self::Stop => Request::new(request::STOP),
            Self::Snapshot { output: None } => Request::new(request::SNAPSHOT),
            Self::Snapshot { output: Some(path) } => {
                let is_taken =
                    |path: &Path| saved.iter().flat_map(|status| &status.saved).any(|it| it.path == path);
                Request::new(request::SNAPSHOT)
                    .with(request::PATH, first_free(&std::path::absolute(path)?, pid, is_taken))
            }
            Self::Filter { globs } => Request::new(request::FILTER).with("FLIGHTLINE_FILTER", globs),
        })
    }
}

pub(crate) fn run(Args { pid, action, format }: Args) -> Result<()> {
    let Some(pid) = pid else {
        if !matches!(action, None | Some(Action::Status)) {
            anyhow::bail!(crate::input::UsageError(
                "give the process's id before the action; `flightline control` lists them"
            ));
        }
        let statuses: Vec<_> = all_listeners()?.into_iter().map(|(_, status)| status).collect();
        return print::list(&statuses, format);
    };
    let action = action.unwrap_or(Action::Status);
    // Each library that has a copy of the runtime listens by itself.
    let (mut done, mut errors) = (Vec::new(), Vec::new());
    for (listener, status) in listeners_of(pid)? {
        let request = action.request(pid, &done).context("cannot make the path absolute")?;
        match if matches!(action, Action::Status) { Ok(status) } else { listener.ask(&request) } {
            Ok(status) => done.push(status),
            Err(error) => errors.push(error),
        }
    }
    if let Some(error) = errors.pop_if(|_| done.is_empty()) {
        return Err(error);
    }
    errors.iter().for_each(|error| warn(format_args!("in one of its copies of the runtime: {error:#}")));
    print::statuses(&done, format)
}
