//! The least of a viewer: it takes what this process's Tracy sends, and counts it once the timing is over.
//!
//! The numbers are those of Tracy's `TracyProtocol.hpp` and `TracyQueue.hpp`. Tracy refuses another version.

use std::io::{Error, Read, Result, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

const PROTOCOL_VERSION: u32 = 83;
const WELCOME: u8 = 1;
const WELCOME_SIZE: usize = 1170;
/// The most that a message expands to.
const MESSAGE_SIZE: usize = 256 << 10;
/// How far back into earlier messages one may refer.
const HISTORY: usize = 64 << 10;
/// What has not come after so long is not coming.
const PATIENCE: Duration = Duration::from_secs(5);

unsafe extern "C" {
    /// `tracy::IsDataPortListening`
    #[link_name = "_ZN5tracy19IsDataPortListeningEv"]
    safe fn is_listening() -> bool;
}

pub(crate) struct Viewer {
    connection: TcpStream,
    /// Still compressed, so that the viewer takes next to no time from the program.
    messages: Receiver<Vec<u8>>,
}

impl Viewer {
    /// Connects to `TRACY_PORT`, once this process is known to be the one that listens there.
    pub(crate) fn attach() -> Result<Self> {
        let port =
            std::env::var("TRACY_PORT").map_err(|_| Error::other("TRACY_PORT must name a free port"))?;
        let start = Instant::now();
        while !is_listening() {
            if start.elapsed() > PATIENCE {
                return Err(Error::other(format!("Tracy cannot listen on port {port}")));
            }
            thread::sleep(Duration::from_millis(1));
        }
        let mut connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse().map_err(Error::other)?))?;
        connection.write_all(&[b"TracyPrf".as_slice(), &PROTOCOL_VERSION.to_le_bytes()].concat())?;
        if read(&mut connection, 1)? != [WELCOME] {
            return Err(Error::other(format!("Tracy does not speak protocol {PROTOCOL_VERSION}")));
        }
        read(&mut connection, WELCOME_SIZE)?;

        let ((sender, messages), mut incoming) = (channel(), connection.try_clone()?);
        thread::spawn(move || {
            std::iter::from_fn(|| read_message(&mut incoming).ok())
                .try_for_each(|message| sender.send(message))
        });
        Ok(Self { connection, messages })
    }

    /// The zones that have ended and the frames that were marked. Waits for more while they are fewer than `made`.
    pub(crate) fn count_up_to(self, made: u64) -> u64 {
        let (mut count, mut counted_at) = (0, Instant::now());
        let (mut history, mut items) = (Vec::new(), vec![0; MESSAGE_SIZE]);
        while count < made {
            let wait = PATIENCE.saturating_sub(counted_at.elapsed());
            let Ok(message) = self.messages.recv_timeout(wait) else { break };
            let size = lz4_flex::block::decompress_into_with_dict(&message, &mut items, &history)
                .expect("a message is an LZ4 block");
            history.extend_from_slice(&items[..size]);
            history.drain(..history.len().saturating_sub(HISTORY));
            // Tracy also reports the CPU's load, for as long as it runs.
            if let more @ 1.. = count_items(&items[..size]) {
                (count, counted_at) = (count + more, Instant::now());
            }
        }
        // Or Tracy would wait at exit for our questions.
        self.connection.shutdown(Shutdown::Both).expect("the connection is open");
        count
    }
}

fn read(connection: &mut TcpStream, size: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; size];
    connection.read_exact(&mut bytes).map(|()| bytes)
}

fn read_message(connection: &mut TcpStream) -> Result<Vec<u8>> {
    let mut size = [0; 4];
    connection.read_exact(&mut size)?;
    read(connection, u32::from_le_bytes(size) as usize)
}

fn count_items(mut items: &[u8]) -> u64 {
    let mut count = 0;
    while let [kind, rest @ ..] = items {
        let (size, counts) = match kind {
            0 => (0, false),                          // ZoneText
            19 => (16, false),                        // ZoneBegin
            20 => (12, false),                        // ZoneBegin32
            21 => (10, false),                        // ZoneBegin16
            25 => (8, true),                          // ZoneEnd
            26 => (4, true),                          // ZoneEnd32
            27 => (2, true),                          // ZoneEnd16
            74 => (0, false),                         // KeepAlive
            75 => (4, false),                         // ThreadContext
            82 => (8, false),                         // ZoneValue
            83 => (16, true),                         // FrameMarkMsg
            97 => (12, false),                        // SysTimeReport
            98 => (24, false),                        // SysPowerReport
            111 => (16, false),                       // CpuTopology
            114 => (1 + usize::from(rest[0]), false), // SingleStringData8
            2 => (9, false),                          // Message
            _ => panic!("Tracy sent an item of type {kind}, whose size is not known here"),
        };
        count += u64::from(counts);
        items = &rest[size..];
    }
    count
}
