//! `flightline view`: serves the timeline's page, and answers its questions, on the loopback interface.

mod app;
mod assets;
mod browser;
mod download;
mod guard;
mod live;
mod loading;
mod routes;
mod stored;
mod watch;

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use self::app::{App, Source};
use self::guard::Secret;
use self::live::Live;
use self::stored::Stored;
use crate::input::{TraceArgs, parse_pid};
use crate::terminal::note;

/// The same port each time keeps copied links, and the choice of theme, working.
const USUAL_PORT: u16 = 7447;

/// Questions are answered on this many threads. More wait their turn.
const MAX_AT_ONCE: usize = 8;

#[derive(clap::Args)]
#[command(mut_arg("traces", |traces| traces.required(false).required_unless_present("pid")))]
#[command(after_help = "Examples:
  flightline view game.4711.xray
  flightline view server.*.xray                    several processes or parts on one axis
  flightline view traces/                          every trace in a directory
  flightline view --follow server.xray             watch a stream as it is written
  flightline view --pid 4711                       watch and steer a process that has FLIGHTLINE_CONTROL=1
  flightline view xray-log.app.Ab12Cd -m ./app     a trace from clang, with names from its binary
  flightline view t.xray --no-open --port 8000     then, from your desk: ssh -L 8000:127.0.0.1:8000 HOST")]
pub(crate) struct Args {
    #[command(flatten)]
    traces: TraceArgs,

    /// Show the streams as they grow, through rotations and restarts; a file need not exist yet
    #[arg(short, long, conflicts_with = "map")]
    follow: bool,

    /// Show what this process is recording, with buttons to start, stop and snapshot; implies --secret
    #[arg(long, conflicts_with_all = ["traces", "map"], value_parser = parse_pid)]
    pid: Option<u32>,

    /// Put a secret in the URL, so that other users of this machine cannot see the trace
    #[arg(long)]
    secret: bool,

    /// The port on 127.0.0.1; 0 picks a free one [default: 7447, or a free one if that is taken or there is a secret]
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// Do not open a browser
    #[arg(long)]
    no_open: bool,

    /// Neither use the cache of indexes nor add to it
    #[arg(long)]
    no_cache: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let secret = (args.secret || args.pid.is_some()).then(Secret::new).transpose()?;
    // Listening comes first, so that a busy port is reported at once and the page can show the progress. Whoever has
    // served the usual port before may have left a script in the browser that would learn the secret.
    let listener = listen(args.port.or(secret.as_ref().map(|_| 0)))?;
    let url = format!("http://{}{}/", listener.local_addr()?, secret.as_ref().map_or("", Secret::prefix));
    let has_secret = secret.is_some();
    let open_browser = || {
        if !args.no_open {
            browser::open(&url, has_secret);
        }
    };
    let server = if args.follow || args.pid.is_some() {
        let live = args.pid.map_or_else(|| Live::of_streams(&args.traces.traces), Live::of_process)?;
        let server = serve(listener, App::new(Source::Live(live)), secret)?;
        open_browser();
        server
    } else {
        let listing = args.traces.list()?;
        let stored = Arc::new(Stored::new(&listing.traces));
        let server = serve(listener, App::new(Source::Stored(Arc::clone(&stored))), secret)?;
        stored.index(&args.traces, &listing, !args.no_cache, open_browser)?;
        server
    };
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

fn serve(
    listener: TcpListener,
    app: App,
    secret: Option<Secret>,
) -> io::Result<std::thread::JoinHandle<io::Result<()>>> {
    listener.set_nonblocking(true)?;
    // The server waits with a timer when it has run out of file descriptors.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_AT_ONCE)
        .build()?;
    std::thread::Builder::new().name("server".to_owned()).spawn(move || {
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, routes::router(Arc::new(app), secret))
                .await
        })
    })
}
