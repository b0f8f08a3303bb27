//! The names of Unix sockets.

use std::fmt;

use crate::{Holders, printable};

/// A Unix socket's path or abstract name. Prints as `ss` does: `/run/app.sock`, `@name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnixName {
    bytes: [u8; UnixName::MAX_BYTES],
    length: u8,
}

impl UnixName {
    /// The size of `sun_path`.
    pub const MAX_BYTES: usize = 108;

    /// Reads as much of `sun_path` as the caller passed. A path ends at its first NUL, and an abstract name begins with one.
    pub fn new(sun_path: &[u8]) -> Option<UnixName> {
        let name = match sun_path.first()? {
            0 => sun_path,
            _ => sun_path.split(|&byte| byte == 0).next()?,
        };
        let mut bytes = [0; UnixName::MAX_BYTES];
        bytes.get_mut(..name.len())?.copy_from_slice(name);
        let length = name.len() as u8;
        Some(UnixName { bytes, length })
    }

    /// It belongs to a network namespace, and is no file.
    pub fn is_abstract(&self) -> bool {
        self.bytes[0] == 0
    }

    /// As `/proc/net/unix` has it, with `@` for each NUL.
    pub fn listed(&self) -> Vec<u8> {
        let bytes = self.bytes[..self.length.into()].iter();
        bytes
            .map(|&byte| if byte == 0 { b'@' } else { byte })
            .collect()
    }
}

impl fmt::Display for UnixName {
    /// Some programs pad an abstract name to the full size.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let last = self.bytes.iter().rposition(|&byte| byte != 0);
        f.write_str(&printable(&self.listed()[..=last.unwrap_or(0)]))
    }
}

/// What has a Unix socket's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnixHolder {
    /// A socket of this name in the namespace that was asked.
    Here(Holders),
    /// A file of that name is bound under another path or in another namespace. It may be the same file.
    Elsewhere,
    Nobody,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_prints_as_text_without_its_padding() {
        let shown = |bytes: &[u8]| UnixName::new(bytes).map(|name| name.to_string());
        assert_eq!(shown(b"/run/a.sock\0stale").unwrap(), "/run/a.sock");
        assert_eq!(shown(b"\0a\0\x1b\0\0").unwrap(), "@a@\\x1b");
        assert_eq!(shown(b"\0").unwrap(), "@");
        assert_eq!((shown(b""), shown(&[b'x'; 109])), (None, None));
    }
}
