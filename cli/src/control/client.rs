//! One request to a process that takes control, and its reply.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flightline_format::control::{self, MAGIC, MAX_MESSAGE, Message, reply, request};
use serde::{Serialize, Serializer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

/// A process that is not stopped says how it stands within milliseconds.
const TIME_FOR_STATUS: Duration = Duration::from_secs(1);
/// A snapshot of large rings takes seconds.
const TIME_FOR_ACTION: Duration = Duration::from_secs(120);

pub(crate) struct Request {
    bytes: Vec<u8>,
    timeout: Duration,
}

impl Request {
    pub(crate) fn new(action: &str) -> Self {
        let timeout = if action == request::STATUS { TIME_FOR_STATUS } else { TIME_FOR_ACTION };
        Self { bytes: MAGIC.to_vec(), timeout }.with(request::ACTION, action)
    }

    pub(crate) fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        control::put(&mut self.bytes, name, value.as_ref().as_bytes());
        self
    }
}

/// How a process stands. Its JSON is that of `flightline control`.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Status {
    pub(crate) pid: u32,
    pub(crate) program: String,
    /// `off`, `stream` or `flight`.
    pub(crate) mode: String,
    pub(crate) filter: Option<String>,
    #[serde(serialize_with = "shown_if_any")]
    pub(crate) file: Option<PathBuf>,
    pub(crate) age_ns: Option<u64>,
    pub(crate) threads: Option<u64>,
    pub(crate) events: Option<u64>,
    pub(crate) dropped_calls: Option<u64>,
    pub(crate) failure: Option<String>,
    pub(crate) saved: Option<Saved>,
    pub(crate) unmatched: Option<String>,
}

/// The file that a request has finished.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Saved {
    #[serde(serialize_with = "shown")]
    pub(crate) path: PathBuf,
    pub(crate) events: u64,
    pub(crate) dropped_calls: u64,
}

/// JSON cannot hold a path that is not UTF-8.
fn shown<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

fn shown_if_any<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(serializer)
}

impl Status {
    fn decode(pid: u32, bytes: &[u8]) -> Result<Self> {
        let message = Message::decode(bytes).context("its reply is not one that this version knows")?;
        let text = |name| message.get(name).map(|value| String::from_utf8_lossy(value).into_owned());
        let path = |name| message.get(name).map(|value| PathBuf::from(OsStr::from_bytes(value)));
        if let Some(error) = text(reply::ERROR) {
            bail!("{error}");
        }
        Ok(Self {
            pid,
            program: text(reply::PROGRAM).unwrap_or_default(),
            mode: text(reply::MODE).unwrap_or_default(),
            filter: text(reply::FILTER),
            file: path(reply::FILE),
            age_ns: message.number(reply::AGE_NS),
            threads: message.number(reply::THREADS),
            events: message.number(reply::EVENTS),
            dropped_calls: message.number(reply::DROPPED_CALLS),
            failure: text(reply::FAILURE),
            saved: path(reply::SAVED).map(|path| Saved {
                path,
                events: message.number(reply::SAVED_EVENTS).unwrap_or(0),
                dropped_calls: message.number(reply::SAVED_DROPPED_CALLS).unwrap_or(0),
            }),
            unmatched: text(reply::UNMATCHED),
        })
    }
}

/// A socket, with the process that the kernel says is behind it. Anybody can give a socket any name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listener {
    name: String,
    pub(crate) pid: u32,
    pub(crate) user: u32,
}

/// Runs the client's work on this thread.
pub(super) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

impl Listener {
    /// Connects to the socket with this name.
    pub(super) async fn reach(name: &str) -> io::Result<(Self, UnixStream)> {
        let connect = async {
            loop {
                match UnixStream::connect(format!("\0{name}")).await {
                    // Its queue is full.
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {
                        tokio::time::sleep(Duration::from_micros(200)).await;
                    }
                    connected => return connected,
                }
            }
        };
        let stream = tokio::time::timeout(TIME_FOR_STATUS, connect).await??;
        let peer = stream.peer_cred()?;
        // It is 0 for a process outside our namespace.
        let pid = peer
            .pid()
            .and_then(|pid| u32::try_from(pid).ok())
            .filter(|&pid| pid != 0)
            .ok_or(ErrorKind::NotFound)?;
        // The process that began to listen may have left the socket to a child, and its id to somebody else.
        if peer.uid() != 0 && super::find::users_of(pid).is_some_and(|users| !users.contains(&peer.uid())) {
            return Err(ErrorKind::NotFound.into());
        }
        Ok((Self { name: name.to_owned(), pid, user: peer.uid() }, stream))
    }

    /// Sends `request` over a connection that [`Self::reach`] has made.
    pub(super) async fn exchange(&self, mut stream: UnixStream, request: &Request) -> Result<Status> {
        ensure!(
            request.bytes.len() <= MAX_MESSAGE,
            "the settings may take at most {MAX_MESSAGE} bytes together"
        );
        let mut reply = Vec::new();
        let talk = async {
            stream.write_all(&request.bytes).await?;
            stream.shutdown().await?;
            stream.take(MAX_MESSAGE as u64).read_to_end(&mut reply).await
        };
        let status = match tokio::time::timeout(request.timeout, talk).await {
            Err(_) => Err(anyhow!(
                "it has not answered within {:?}: it may be stopped, or in a debugger",
                request.timeout
            )),
            Ok(Ok(1..)) => Status::decode(self.pid, &reply),
            Ok(_) => Err(self.explain_silence()),
        };
        status.with_context(|| format!("process {}", self.pid))
    }

    fn explain_silence(&self) -> anyhow::Error {
        let own = rustix::process::geteuid();
        let owner = super::find::users_of(self.pid).unwrap_or([self.user; 3]);
        if !own.is_root() && owner != [own.as_raw(); 3] {
            anyhow!("it takes control only from its own user and from root")
        } else {
            anyhow!(
                "it has hung up: it is ending, or has put itself under a seccomp filter since it began to listen"
            )
        }
    }

    async fn reach_again(&self) -> Result<UnixStream> {
        match Self::reach(&self.name).await {
            Ok((listener, stream)) if listener == *self => Ok(stream),
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                Err(error).with_context(|| format!("process {} takes no connection", self.pid))
            }
            _ => bail!("process {} has ended, or no longer takes control", self.pid),
        }
    }

    /// Whether its socket still is, even if nobody answers there.
    pub(crate) fn is_there(&self) -> bool {
        block_on(self.reach_again()).map_or_else(|error| error.is::<io::Error>(), |_| true)
    }

    pub(crate) fn ask(&self, request: &Request) -> Result<Status> {
        block_on(async { self.exchange(self.reach_again().await?, request).await })
    }
}
