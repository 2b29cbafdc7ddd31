//! Unix sockets in the abstract namespace, where a name needs no file and ends with its socket. None of them blocks.

use std::ptr;
use std::time::Duration;

use super::file::{self, File};
use super::text::Buffer;
use super::{OsError, OsResult, check};

/// The system calls that are made here and nowhere else.
pub(super) const CALLS: &[(&str, libc::c_long)] = &[
    ("accept4", libc::SYS_accept4),
    ("bind", libc::SYS_bind),
    ("connect", libc::SYS_connect),
    ("getresuid", libc::SYS_getresuid),
    ("getsockopt", libc::SYS_getsockopt),
    ("listen", libc::SYS_listen),
    ("ppoll", libc::SYS_ppoll),
    ("sendto", libc::SYS_sendto),
    ("socket", libc::SYS_socket),
];

const FLAGS: i32 = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
const BACKLOG: i32 = 64;

/// The name of a socket, without the zero that opens it.
pub(crate) type Name = Buffer<64>;

pub(crate) struct Socket(File);

impl Socket {
    /// A new socket, on which `call` has been made with the address `name`.
    fn with_address(
        name: &Name,
        call: unsafe extern "C" fn(i32, *const libc::sockaddr, libc::socklen_t) -> i32,
    ) -> OsResult<Self> {
        // SAFETY: no arguments are pointers.
        let socket =
            File::adopt(check(unsafe { libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | FLAGS, 0) })?)?;
        let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
        address.sun_path[1..].iter_mut().zip(name.bytes()).for_each(|(place, &byte)| *place = byte as _);
        let length = std::mem::offset_of!(libc::sockaddr_un, sun_path) + 1 + name.bytes().len();
        // SAFETY: `bind` and `connect` read `length` bytes, and a `Name` is shorter than the path that it is in.
        check(unsafe { call(socket.descriptor.checked()?, (&raw const address).cast(), length as _) })?;
        Ok(Self(socket))
    }

    pub(crate) fn listen(name: &Name) -> OsResult<Self> {
        let socket = Self::with_address(name, libc::bind)?;
        // SAFETY: no arguments are pointers.
        check(unsafe { libc::listen(socket.number()?, BACKLOG) })?;
        Ok(socket)
    }

    pub(crate) fn connect(name: &Name) -> OsResult<Self> {
        Self::with_address(name, libc::connect)
    }

    fn number(&self) -> OsResult<i32> {
        self.0.descriptor.checked()
    }

    /// The program has closed it, which it can only where our threads have no descriptors of their own.
    pub(crate) fn is_lost(&self) -> bool {
        self.number().is_err()
    }

    pub(crate) fn accept(&self) -> OsResult<Self> {
        // SAFETY: null pointers ask for no address.
        let fd = check(unsafe { libc::accept4(self.number()?, ptr::null_mut(), ptr::null_mut(), FLAGS) })?;
        File::adopt(fd).map(Self)
    }

    fn peer_user(&self) -> OsResult<libc::uid_t> {
        let mut peer = libc::ucred { pid: 0, uid: libc::uid_t::MAX, gid: 0 };
        let (fd, mut length) = (self.number()?, size_of_val(&peer) as libc::socklen_t);
        // SAFETY: the pointer is to a `ucred`, and the length is its size.
        check(unsafe {
            libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut length)
        })?;
        Ok(peer.uid)
    }

    /// Whether root has connected, or the user who this process is in every respect. One whose ids differ can still
    /// become somebody else.
    pub(crate) fn is_from_owner(&self) -> bool {
        let [mut real, mut effective, mut saved] = [0; 3];
        // SAFETY: the pointers are to three ids.
        let own = check(unsafe { libc::getresuid(&mut real, &mut effective, &mut saved) });
        own.and(self.peer_user())
            .is_ok_and(|peer| (peer == 0 || [real, effective, saved] == [peer; 3]) && !may_be_anybody(peer))
    }

    /// Fills the start of `room`. 0 means that the peer has sent all.
    pub(crate) fn receive(&self, room: &mut [u8]) -> OsResult<usize> {
        self.0.descriptor.read(room)
    }

    /// Sends as much of `bytes` as the kernel takes at once. The rest is the peer's loss.
    pub(crate) fn send(&self, bytes: &[u8]) {
        // SAFETY: the pointer and the length are a slice's.
        let send = |fd| unsafe { libc::send(fd, bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL) };
        let _ = self.number().map(send);
    }

    /// Whether the peer has closed its end, and so waits for no reply.
    pub(crate) fn is_hung_up(&self) -> bool {
        let mut wanted = [libc::pollfd { fd: self.number().unwrap_or(-1), events: 0, revents: 0 }];
        poll(&mut wanted, Some(Duration::ZERO)) != Ok(0)
    }
}

/// A user namespace shows all users that it does not map as one.
fn may_be_anybody(user: libc::uid_t) -> bool {
    fn number_at(path: &str, index: usize) -> Option<u32> {
        let mut room = [0; 64];
        let text = str::from_utf8(file::read_start(&Buffer::<32>::of(path), &mut room)).ok()?;
        text.split_whitespace().nth(index)?.parse().ok()
    }
    const USUAL_OVERFLOW_USER: libc::uid_t = 65534;
    user == number_at("/proc/sys/kernel/overflowuid", 0).unwrap_or(USUAL_OVERFLOW_USER)
        && number_at("/proc/self/uid_map", 2) != Some(u32::MAX)
}

fn poll(wanted: &mut [libc::pollfd], timeout: Option<Duration>) -> OsResult<i32> {
    let timeout = timeout.map(super::time::timespec);
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: the pointer and the length are a slice's, and the timeout is null or lives through the call.
    check(unsafe { libc::ppoll(wanted.as_mut_ptr(), wanted.len() as _, timeout, ptr::null()) })
}

/// Sleeps until there is something to take from one of the first `N` of `sockets`, or `timeout` is over.
pub(crate) fn wait_for_any<'a, const N: usize>(
    sockets: impl Iterator<Item = &'a Socket>,
    timeout: Option<Duration>,
) -> OsResult<()> {
    let (mut wanted, mut count) = ([libc::pollfd { fd: -1, events: libc::POLLIN, revents: 0 }; N], 0);
    for (wanted, socket) in wanted.iter_mut().zip(sockets) {
        (wanted.fd, count) = (socket.number()?, count + 1);
    }
    match poll(&mut wanted[..count], timeout) {
        Ok(_) | Err(OsError::INTERRUPTED) => Ok(()),
        Err(error) => Err(error),
    }
}
