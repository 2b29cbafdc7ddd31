//! Where the process has code. Unlike the loader's list, the kernel's needs no lock that a crashed thread could hold.

use std::ops::Range;

use super::file::{Access, File};
use super::text::Buffer;

/// Addresses that can be executed.
pub(crate) struct CodeMapping<'a> {
    pub(crate) addresses: Range<u64>,
    /// Where the first of them is in its file.
    pub(crate) offset: u64,
    /// 0 if there is no file.
    pub(crate) inode: u64,
    /// That of the file, or a word such as `[vdso]`, or nothing.
    pub(crate) path: &'a [u8],
}

impl<'a> CodeMapping<'a> {
    /// Whether the program has made the code itself. Without a file, only the kernel's `[vdso]` and `[vsyscall]` are not that.
    pub(crate) fn is_generated(&self) -> bool {
        self.inode == 0 && !self.path.starts_with(b"[v")
    }

    /// The address at which its file would begin.
    pub(crate) fn origin(&self) -> u64 {
        self.addresses.start.wrapping_sub(self.offset)
    }

    /// `line` is one of `/proc/self/maps`.
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let (addresses, permissions, offset, _device, inode) = (next()?, next()?, next()?, next()?, next()?);
        let (start, end) = addresses.split_once('-').filter(|_| permissions.contains('x'))?;
        let hexadecimal = |digits| u64::from_str_radix(digits, 16).ok();
        Some(Self {
            addresses: hexadecimal(start)?..hexadecimal(end)?,
            offset: hexadecimal(offset)?,
            inode: inode.parse().ok()?,
            path: fields.next().unwrap_or_default().trim_ascii_start(),
        })
    }
}

/// Gives `take` each of them.
pub(crate) fn each_code_mapping(mut take: impl FnMut(CodeMapping<'_>)) {
    // `self` is the first thread, whose list is empty once it has ended.
    let Ok(file) = File::open(&Buffer::<32>::of("/proc/thread-self/maps"), Access::Read) else { return };
    let (mut room, mut kept) = ([0; 8192], 0);
    while let Ok(count @ 1..) = file.descriptor.read(&mut room[kept..]) {
        let filled = kept + count;
        let whole = room[..filled].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        room[..whole].split(|&byte| byte == b'\n').filter_map(CodeMapping::parse).for_each(&mut take);
        room.copy_within(whole..filled, 0);
        kept = filled - whole;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces_and_only_code_counts() {
        let found = CodeMapping::parse(b"7f00-7f80 r-xp 0000a000 fe:01 77     /opt/my app/a.so").unwrap();
        assert_eq!((found.addresses, found.offset, found.inode), (0x7f00..0x7f80, 0xa000, 77));
        assert_eq!(found.path, b"/opt/my app/a.so");
        assert_eq!(CodeMapping::parse(b"10-20 rwxp 00000000 00:00 0 ").unwrap().path, b"");
        assert!(CodeMapping::parse(b"10-20 rw-p 00000000 00:00 0    [heap]").is_none());
    }
}
