//! `flightline view`: serves the timeline's page, and answers its questions, on the loopback interface.

mod assets;
mod download;
mod guard;
mod loading;
mod routes;
mod watch;

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use flightline_analysis::timeline::Timeline;

use self::loading::Phase;
use self::routes::App;
use crate::input::TraceArgs;
use crate::terminal::{note, warn, with_progress};

/// The same port each time keeps copied links, and the choice of theme, working.
const USUAL_PORT: u16 = 7447;

/// Questions are answered on this many threads. More wait their turn.
const MAX_AT_ONCE: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flightline view game.4711.xray
  flightline view server.*.xray                    several processes or parts on one axis
  flightline view traces/                          every trace in a directory
  flightline view xray-log.app.Ab12Cd -m ./app     a trace from clang, with names from its binary
  flightline view t.xray --no-open --port 8000     then, from your desk: ssh -L 8000:127.0.0.1:8000 HOST")]
pub(crate) struct Args {
    #[command(flatten)]
    traces: TraceArgs,

    /// The port on 127.0.0.1; 0 picks a free one [default: 7447, or a free one if that is taken]
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// Do not open a browser
    #[arg(long)]
    no_open: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    // Listening comes first, so that a busy port is reported at once and the page can show the progress.
    let listener = listen(args.port)?;
    let url = format!("http://{}/", listener.local_addr()?);
    let listing = args.traces.list()?;
    let app = Arc::new(App::new(&listing.traces));
    let server = serve(listener, Arc::clone(&app))?;

    let trace =
        args.traces.open_listed(&listing, &|done, total| app.loading.advance(Phase::Reading, done, total))?;
    if !args.no_open {
        open_browser(&url);
    }
    let timeline = with_progress("indexing", |bar| {
        Timeline::new(trace, &|done, total| {
            bar(done, total);
            app.loading.advance(Phase::Indexing, done, total);
        })
    })?;
    app.make_ready(timeline);
    writeln!(io::stdout(), "{url}")?;
    if console::user_attended_stderr() {
        note("serving the timeline; Ctrl-C stops it");
    }
    server.join().map_err(|_| anyhow!("the server has failed"))?.context("the server has failed")
}

fn listen(port: Option<u16>) -> Result<TcpListener> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let Some(port) = port else {
        return bind(USUAL_PORT).or_else(|_| bind(0)).context("cannot listen on 127.0.0.1");
    };
    #[expect(clippy::wildcard_enum_match_arm, reason = "the kinds of I/O error are open-ended")]
    bind(port).map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => {
            anyhow!("port {port} is already in use: pass another, or `--port 0` for a free one")
        }
        _ => anyhow!(error).context(format!("cannot listen on port {port}")),
    })
}

fn serve(listener: TcpListener, app: Arc<App>) -> io::Result<std::thread::JoinHandle<io::Result<()>>> {
    listener.set_nonblocking(true)?;
    // The server waits with a timer when it has run out of file descriptors.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_AT_ONCE)
        .build()?;
    std::thread::Builder::new().name("server".to_owned()).spawn(move || {
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, routes::router(app)).await
        })
    })
}

fn open_browser(url: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let opener = std::env::var_os("BROWSER").filter(|name| !name.is_empty()).unwrap_or_else(|| usual.into());
    let mut command = Command::new(&opener);
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // An opener may not return until the browser is closed.
    std::thread::spawn(move || {
        if !command.status().is_ok_and(|status| status.success()) {
            warn(format_args!("`{}` could not open a browser: open the URL yourself", opener.display()));
        }
    });
}
