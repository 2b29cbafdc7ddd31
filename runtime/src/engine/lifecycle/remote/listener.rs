//! Takes connections and their requests, and sends the replies. No client can make it wait, or take more than its share.

use std::time::Duration;

use flightline_format::control::{MAX_MESSAGE, SOCKET_PREFIX, request};

use super::desk::{DESK, Letter};
use super::reply;
use crate::engine::platform::seccomp::FilterWatch;
use crate::engine::platform::socket::{self, Name, Socket};
use crate::engine::platform::{OsError, OsResult, clock, file, process, sync};

/// With one more, the oldest that has not sent all of its request is dropped.
const MAX_CLIENTS: usize = 16;
/// How long a client has for sending it.
const TIME_TO_SEND: Duration = Duration::from_secs(2);
/// After each turn, so that a flood of connections or of single bytes takes only a little of one core.
const PAUSE: Duration = Duration::from_micros(500);
/// How soon the agent's reply is noticed.
const WHILE_AGENT_WORKS: Duration = Duration::from_millis(1);
/// How soon a closing is noticed in a library, which must get rid of this thread even if nothing can wake it.
const IN_A_LIBRARY: Duration = Duration::from_secs(1);

struct Client {
    socket: Socket,
    letter: Letter,
    connected_ns: u64,
    /// Its request is whole, and waits for the agent.
    is_waiting: bool,
}

struct Listener {
    socket: Socket,
    clients: [Option<Client>; MAX_CLIENTS],
    /// The client whose request the agent has.
    served: Option<Socket>,
}

/// Listens under a name that nobody can have taken beforehand.
fn listen() -> OsResult<Socket> {
    let attempt = |_| {
        let name = Name::formatted(format_args!("{SOCKET_PREFIX}{}/{:x}", process::id(), clock::wall_ns()));
        Socket::listen(&name).map(|socket| (socket, name))
    };
    let bound = (0..8).map(attempt).find(|bound| !matches!(bound, Err(OsError::ADDRESS_IN_USE)));
    let bound = bound.unwrap_or(Err(OsError::ADDRESS_IN_USE));
    DESK.note_socket(bound.as_ref().map(|(_, name)| name.clone()).map_err(|&error| error));
    bound.map(|(socket, _)| socket)
}

pub(super) fn run(is_in_executable: bool) {
    file::leave_shared_descriptors();
    let filters = FilterWatch::of_this_thread();
    let Ok(socket) = listen() else { return };
    let mut listener = Listener { socket, clients: [const { None }; MAX_CLIENTS], served: None };
    // A filter that came later has not been tried, and any user's connection would lead to a call that it may kill for.
    while listener.wait((!is_in_executable).then_some(IN_A_LIBRARY))
        && !filters.has_filter_untried_for_sockets()
    {
        if DESK.is_closed() {
            return listener.send_agents_reply();
        } else if listener.socket.is_lost() {
            let Ok(socket) = listen() else { return };
            listener.socket = socket;
        }
        listener.accept();
        listener.clients.iter_mut().for_each(|client| _ = client.take_if(|client| !client.receive()));
        listener.send_agents_reply();
        listener.pass_on_oldest();
        sync::sleep(PAUSE);
    }
}

impl Listener {
    /// Sleeps until there may be work, and says whether to go on.
    fn wait(&self, when_idle: Option<Duration>) -> bool {
        let sending = || self.clients.iter().flatten().filter(|client| !client.is_waiting);
        let time_left =
            sending().map(|client| TIME_TO_SEND.saturating_sub(clock::since(client.connected_ns))).min();
        let timeout = self.served.as_ref().map(|_| WHILE_AGENT_WORKS).or(time_left).or(when_idle);
        let sockets = [&self.socket].into_iter().chain(sending().map(|client| &client.socket));
        matches!(
            socket::wait_for_any::<{ MAX_CLIENTS + 1 }>(sockets, timeout),
            Ok(()) | Err(OsError::DESCRIPTOR_LOST)
        )
    }

    fn accept(&mut self) {
        let socket = match self.socket.accept() {
            Ok(socket) if socket.is_from_owner() => socket,
            Ok(_) | Err(OsError::WOULD_BLOCK) => return,
            // For want of a descriptor or of memory. The connection stays, and would wake us at once.
            Err(_) => return sync::sleep(100 * PAUSE),
        };
        let Ok(mut letter) = Letter::new() else { return };
        let places =
            self.clients.iter_mut().filter(|place| !place.as_ref().is_some_and(|client| client.is_waiting));
        match places.min_by_key(|place| place.as_ref().map(|client| client.connected_ns)) {
            Some(place) => {
                *place =
                    Some(Client { socket, letter, connected_ns: clock::monotonic_ns(), is_waiting: false });
            }
            None => {
                reply::refuse(&mut letter, "too many requests are waiting");
                socket.send(letter.bytes());
            }
        }
    }

    fn send_agents_reply(&mut self) {
        if let Some(letter) = DESK.take_reply() {
            self.served.take().inspect(|socket| socket.send(letter.bytes()));
        }
    }

    /// Gives the agent its next request, if it is free.
    fn pass_on_oldest(&mut self) {
        while self.served.is_none() {
            let waiting = self
                .clients
                .iter_mut()
                .filter(|place| place.as_ref().is_some_and(|client| client.is_waiting));
            let oldest = waiting.min_by_key(|place| place.as_ref().map(|client| client.connected_ns));
            let Some(Client { socket, letter, .. }) = oldest.and_then(Option::take) else { return };
            // Whoever has given up on a request, as on a process that was stopped, does not expect it to happen later.
            if !socket.is_hung_up() {
                self.served = Some(socket);
                DESK.ask(letter);
            }
        }
    }
}

impl Client {
    /// Takes what has come, and answers it if that needs no agent. Says whether to keep the client.
    fn receive(&mut self) -> bool {
        while !self.is_waiting {
            match self.letter.fill(|room| self.socket.receive(room)) {
                Ok(_) if self.letter.is_too_long() => {
                    reply::refuse(
                        &mut self.letter,
                        format_args!("a request may have at most {MAX_MESSAGE} bytes"),
                    );
                }
                Ok(1..) => continue,
                Ok(0) => match self.letter.message().and_then(|message| message.get(request::ACTION)) {
                    Some(action) if action == request::STATUS.as_bytes() => {
                        reply::describe(&mut self.letter, &reply::Done::Other)
                    }
                    Some(_) => {
                        self.is_waiting = true;
                        continue;
                    }
                    None => reply::refuse(&mut self.letter, "that is no request of `flightline control`"),
                },
                Err(error) => {
                    return error == OsError::WOULD_BLOCK && clock::since(self.connected_ns) < TIME_TO_SEND;
                }
            }
            self.socket.send(self.letter.bytes());
            return false;
        }
        true
    }
}
