//! Whether a pod has NAT or other stateful rules of its own. No event tells of those, and they show only while a flow is tracked.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::visit::Visit;

/// What is known of one namespace.
pub(crate) enum OwnNat {
    Unknown,
    /// Its count of tracked flows. The open file can be read from outside, and does not keep the namespace alive.
    NotYet(File),
    Seen,
}

impl OwnNat {
    /// There is a descriptor for each pod, and the usual soft limit is 1,024.
    pub(crate) fn make_room() {
        let maximum = getrlimit(Resource::Nofile).maximum;
        let current = maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }

    /// From inside the namespace. The file is missing until conntrack's module is loaded.
    pub(crate) fn watch(&mut self, visit: &Visit) {
        if !self.is_seen() && matches!(self, OwnNat::Unknown) {
            let count = visit.open_sysctl("netfilter/nf_conntrack_count");
            *self = count.map_or(OwnNat::Unknown, OwnNat::NotYet);
        }
    }

    pub(crate) fn is_seen(&mut self) -> bool {
        if let OwnNat::NotYet(count) = self {
            let mut first = [0];
            match count.read_at(&mut first, 0) {
                Ok(1) if first == *b"0" => {}
                Ok(1) => *self = OwnNat::Seen,
                _ => *self = OwnNat::Unknown,
            }
        }
        matches!(self, OwnNat::Seen)
    }
}
