//! Who has a Unix socket's name.

use std::io::{self, BufRead, BufReader};

use portwatch_model::{AskUnixHolder, NetnsId, UnixHolder};

use super::Host;
use crate::holders::Scope;
use crate::process;

/// A server's connections are listed under its name too, and have this state.
const CONNECTED: &[u8] = b"03";

impl Host {
    pub(super) fn unix_holder(
        &mut self,
        AskUnixHolder { netns, name }: AskUnixHolder,
    ) -> Option<UnixHolder> {
        self.recount(false, |member| member.netns == Some(netns));
        let wanted = name.listed();
        let holder = match self.unix_socket(netns, |path| path == wanted) {
            Err(_) => return None,
            Ok(Some(inode)) => {
                let namespaces = &[netns].into();
                let other_pods = &self.namespaces.pods_other_than(namespaces);
                let scope = Scope::Nearby {
                    namespaces,
                    other_pods,
                };
                let search = self.search([inode].into_iter(), scope);
                UnixHolder::Here(search.commonest())
            }
            Ok(None) if name.is_abstract() => UnixHolder::Nobody,
            Ok(None) => {
                // A volume has another path in each container, so only the file's own name can match.
                let file_name =
                    |path: &[u8]| path.rsplit(|&byte| byte == b'/').next().map(Vec::from);
                let (all, wanted) = (
                    Vec::from_iter(self.namespaces.all.keys().copied()),
                    file_name(&wanted),
                );
                let has_namesake = |netns| {
                    matches!(
                        self.unix_socket(netns, |path| file_name(path) == wanted),
                        Ok(Some(_))
                    )
                };
                if all.into_iter().any(has_namesake) {
                    UnixHolder::Elsewhere
                } else {
                    UnixHolder::Nobody
                }
            }
        };
        Some(holder)
    }

    /// The inode of a socket whose path is wanted. One that is no connection comes first.
    fn unix_socket(
        &mut self,
        netns: NetnsId,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> io::Result<Option<u32>> {
        let namespace = self
            .namespaces
            .all
            .get(&netns)
            .ok_or(io::ErrorKind::NotFound)?;
        let visit = self.visitor.enter(&self.census, netns, &namespace.access)?;
        let mut connection = None;
        for line in BufReader::new(process::open(&visit.process, "net/unix")?).split(b'\n') {
            match row(&line?) {
                Some((CONNECTED, inode, path)) if is_wanted(path) => {
                    connection = connection.or(Some(inode))
                }
                Some((_, inode, path)) if is_wanted(path) => return Ok(Some(inode)),
                _ => {}
            }
        }
        Ok(connection)
    }
}

/// The state, the inode and the path. procfs' parser wants UTF-8, and ends a path at its first space.
fn row(line: &[u8]) -> Option<(&[u8], u32, &[u8])> {
    let mut columns = line.splitn(7, |&byte| byte == b' ');
    let (state, rest) = (columns.nth(5)?, columns.next()?.trim_ascii_start());
    let (inode, path) = rest.split_at(rest.iter().position(|&byte| byte == b' ')?);
    Some((state, str::from_utf8(inode).ok()?.parse().ok()?, &path[1..]))
}
