//! Where the listener leaves a request for the agent, and finds the reply. Every access is SeqCst: none is on a hot path,
//! and one order makes "close, then look for a request" and "see a request, then look for the closing" safe.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use flightline_format::Sink;
use flightline_format::control::{MAX_MESSAGE, Message};

use crate::engine::platform::fork::per_process;
use crate::engine::platform::lock::Lock;
use crate::engine::platform::memory::Pages;
use crate::engine::platform::socket::Name;
use crate::engine::platform::sync::{self, AtomicBool, AtomicU32};
use crate::engine::platform::{OsError, OsResult, clock};
use crate::engine::recording::mailbox::STALL_TIMEOUT;

/// The bytes of a request, and then of its reply.
pub(super) struct Letter {
    bytes: Pages<u8>,
    len: usize,
}

impl Letter {
    pub(super) fn new() -> OsResult<Self> {
        // One byte more tells a request that is too long.
        Ok(Self { bytes: Pages::zeroed(MAX_MESSAGE + 1)?, len: 0 })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub(super) fn message(&self) -> Option<Message<'_>> {
        Message::decode(self.bytes())
    }

    pub(super) fn is_too_long(&self) -> bool {
        self.len > MAX_MESSAGE
    }

    /// Appends what `read` puts into the room that is left, and gives its length.
    pub(super) fn fill(&mut self, read: impl FnOnce(&mut [u8]) -> OsResult<usize>) -> OsResult<usize> {
        read(&mut self.bytes[self.len..]).inspect(|count| self.len += count)
    }

    pub(super) fn clear(&mut self) {
        self.len = 0;
    }
}

impl Sink for Letter {
    fn put(&mut self, bytes: &[u8]) {
        if let Some(room) = self.bytes[self.len..].get_mut(..bytes.len()) {
            room.copy_from_slice(bytes);
            self.len += bytes.len();
        }
    }
}

const IDLE: u32 = 0;
const ASKED: u32 = 1;
const ANSWERED: u32 = 2;

const UNTIL_WOKEN: Duration = Duration::from_secs(3600);

per_process! {
    pub(super) static DESK: Desk = Desk {
        state: AtomicU32::new(IDLE),
        letter: Lock::new(None),
        changes: AtomicU32::new(0),
        socket: Lock::new(None),
        is_closed: AtomicBool::new(false),
        has_agent: AtomicBool::new(false),
        is_agent_dismissed: AtomicBool::new(false),
        is_listener_asleep: AtomicBool::new(false),
    };
}

pub(super) struct Desk {
    /// The agent moves it on from `ASKED`, and the listener from the others.
    state: AtomicU32,
    letter: Lock<Option<Letter>>,
    /// Rises with each change that somebody may be waiting for. They all sleep on it.
    changes: AtomicU32,
    /// The name that the listener has got, or why it has none.
    socket: Lock<Option<OsResult<Name>>>,
    is_closed: AtomicBool,
    has_agent: AtomicBool,
    is_agent_dismissed: AtomicBool,
    is_listener_asleep: AtomicBool,
}

impl Desk {
    fn announce(&self) {
        self.changes.fetch_add(1, SeqCst);
        sync::wake_all(&self.changes);
    }

    /// Waits until `look` finds something. It is asked again after `step` at the latest.
    fn wait_for<T>(&self, step: Duration, look: impl Fn() -> Option<T>) -> T {
        loop {
            let changes = self.changes.load(SeqCst);
            match look() {
                Some(found) => return found,
                None => sync::wait(&self.changes, changes, step),
            }
        }
    }

    pub(super) fn note_socket(&self, name: OsResult<Name>) {
        *self.socket.lock() = Some(name);
        self.announce();
    }

    /// The listener has ended, and needs no waking.
    pub(super) fn forget_socket(&self) {
        self.socket
            .lock()
            .iter_mut()
            .filter(|socket| socket.is_ok())
            .for_each(|socket| *socket = Err(OsError::NO_THREAD));
    }

    /// Waits until both threads have made their first system calls, since the program may install a seccomp filter next.
    pub(super) fn await_threads(&self) -> OsResult<()> {
        self.wait_for(UNTIL_WOKEN, || self.has_agent.load(SeqCst).then_some(()));
        self.wait_for(UNTIL_WOKEN, || self.socket.lock().clone()).map(drop)
    }

    pub(super) fn socket_name(&self) -> Option<Name> {
        self.socket.lock().clone()?.ok()
    }

    /// The reply to any earlier request must have been taken.
    pub(super) fn ask(&self, request: Letter) {
        *self.letter.lock() = Some(request);
        self.state.store(ASKED, SeqCst);
        self.announce();
    }

    pub(super) fn take_reply(&self) -> Option<Letter> {
        self.state.compare_exchange(ANSWERED, IDLE, SeqCst, SeqCst).ok()?;
        self.letter.lock().take()
    }

    /// Has `answer` turn each request into its reply, until the agent is dismissed.
    pub(super) fn serve(&self, mut answer: impl FnMut(&mut Letter)) {
        self.has_agent.store(true, SeqCst);
        self.announce();
        let look = || match self.is_agent_dismissed.load(SeqCst) {
            true => Some(false),
            false => (self.state.load(SeqCst) == ASKED).then_some(true),
        };
        while self.wait_for(UNTIL_WOKEN, look) {
            if let Some(letter) = &mut *self.letter.lock() {
                if self.is_closed() { letter.clear() } else { answer(letter) }
            }
            self.state.store(ANSWERED, SeqCst);
            self.announce();
        }
    }

    /// Lets no further request be carried out, and waits for one that is. That may be held up by a lock of the caller's.
    pub(super) fn close(&self) {
        self.is_closed.store(true, SeqCst);
        if self.state.load(SeqCst) == ASKED {
            let began = clock::monotonic_ns();
            let is_over = || self.state.load(SeqCst) != ASKED || clock::since(began) >= STALL_TIMEOUT;
            self.wait_for(STALL_TIMEOUT / 10, || is_over().then_some(()));
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    pub(super) fn dismiss_agent(&self) {
        self.is_agent_dismissed.store(true, SeqCst);
        self.announce();
    }

    /// The agent could not wake it.
    pub(super) fn note_listener_asleep(&self) {
        self.is_listener_asleep.store(true, SeqCst);
    }

    pub(super) fn is_listener_asleep(&self) -> bool {
        self.is_listener_asleep.load(SeqCst)
    }
}
