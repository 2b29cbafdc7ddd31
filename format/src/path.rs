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

/// Whether a map or a numbered file can be made beside `path`, as it cannot beside `/dev/stdout`.
pub fn allows_siblings(path: &[u8]) -> bool {
    let is_device = path.starts_with(b"/dev/") && !path.starts_with(b"/dev/shm/");
    !is_device && !path.starts_with(b"/proc/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_percent_sign_is_read_once() {
        let mut path = Vec::new();
        super::expand(b"%e.%p %%p %x\xff%", b"a%p", b"7", &mut path);
        assert_eq!(path, b"a%p.7 %p %x\xff%");
    }
}
