//! The rules for the names of files, which the runtime and the command share.

use crate::Sink;

/// The output when none is given, and its name inside a directory.
pub const DEFAULT: &str = "%e.%p.xray";

/// Appends `template` with `program` for each `%e`, `pid` for each `%p` and `%` for each `%%`.
pub fn expand(template: &[u8], program: &[u8], pid: &[u8], out: &mut impl Sink) {
    let mut bytes = template.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match bytes.next_if(|next| byte == b'%' && b"ep%".contains(next)) {
            Some(b'e') => out.put(program),
            Some(b'p') => out.put(pid),
            _ => out.put(&[byte]),
        }
    }
}

fn is_separator(byte: u8) -> bool {
    byte == b'/' || (cfg!(windows) && byte == b'\\')
}

/// Where the last part of `path` begins.
pub fn name_start(path: &[u8]) -> usize {
    path.iter().rposition(|&byte| is_separator(byte)).map_or(0, |separator| separator + 1)
}

/// Whether `path` is written as that of a directory, with a separator at its end.
pub fn names_directory(path: &[u8]) -> bool {
    path.last().is_some_and(|&byte| is_separator(byte))
}

/// Whether `path` takes all that is written to it, and keeps nothing.
pub fn is_null_device(path: &[u8]) -> bool {
    if cfg!(windows) { path[name_start(path)..].eq_ignore_ascii_case(b"NUL") } else { path == b"/dev/null" }
}

/// Whether a map or a numbered file can be made beside `path`, as it cannot beside `/dev/stdout`.
pub fn allows_siblings(path: &[u8]) -> bool {
    if cfg!(windows) {
        let is_console = path[name_start(path)..].eq_ignore_ascii_case(b"CON");
        return !(is_null_device(path)
            || is_console
            || path.starts_with(br"\\.\")
            || path.starts_with(b"//./"));
    }
    let is_device = path.starts_with(b"/dev/") && !path.starts_with(b"/dev/shm/");
    !is_device && !path.starts_with(b"/proc/")
}

/// Where a binary's symbols may have been moved to, in gdb's order, each as the pieces of its path. The binary is in
/// `folder`, which is absolute. Its `build_id` in hexadecimal and the name in its debug `link` may each be empty.
pub fn debug_files<'a>(
    folder: &'a [u8],
    build_id: &'a [u8],
    link: &'a [u8],
) -> impl Iterator<Item = [&'a [u8]; 6]> {
    const SYSTEM: &[u8] = b"/usr/lib/debug";
    let by_id = |(first, rest)| [SYSTEM, b"/.build-id/", first, b"/", rest, b".debug"];
    let by_link = move |(root, inner): (&'a [u8], &'a [u8])| [root, folder, inner, link, b"", b""];
    let places: [(&[u8], &[u8]); 3] = [(b"", b"/"), (b"", b"/.debug/"), (SYSTEM, b"/")];
    let has_link = !link.is_empty() && !link.contains(&b'/');
    let by_id = build_id.split_at_checked(2).map(by_id);
    by_id.into_iter().chain(places.into_iter().filter(move |_| has_link).map(by_link))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_build_id_is_tried_before_the_link() {
        let paths = |build_id: &str, link: &str| -> Vec<String> {
            let paths = super::debug_files(b"/opt/bin", build_id.as_bytes(), link.as_bytes());
            paths.map(|pieces| String::from_utf8(pieces.concat()).unwrap()).collect()
        };
        let expected = [
            "/usr/lib/debug/.build-id/ab/cdef.debug",
            "/opt/bin/app.dbg",
            "/opt/bin/.debug/app.dbg",
            "/usr/lib/debug/opt/bin/app.dbg",
        ];
        assert_eq!(paths("abcdef", "app.dbg"), expected);
        assert_eq!(paths("", ""), [""; 0]);
        assert_eq!(paths("", "../app.dbg"), [""; 0]);
    }

    #[test]
    fn each_percent_sign_is_read_once() {
        let mut path = Vec::new();
        super::expand(b"%e.%p %%p %x\xff%", b"a%p", b"7", &mut path);
        assert_eq!(path, b"a%p.7 %p %x\xff%");
    }
}
