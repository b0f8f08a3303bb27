//! The sockets of one namespace: from sock_diag, or else from `/proc/PID/net`.

pub(crate) mod diag;
mod entry;
mod proc_net;

use std::io;

use portwatch_model::{LimitKind, Protocol};

use self::diag::Family;
pub(crate) use self::entry::{Entry, Kind, Selection};
use crate::limits::Limits;
use crate::visit::Visit;

/// From `sockstat`, which is far cheaper than a dump. Pairs are IPv4 and IPv6, and None is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub(crate) used: u32,
    pub(crate) time_wait: u32,
    pub(crate) tcp: [Option<u32>; 2],
    pub(crate) udp: [Option<u32>; 2],
}

impl Tally {
    fn read(visit: &Visit) -> Tally {
        let [first, second] =
            ["net/sockstat", "net/sockstat6"].map(|path| visit.read(path).unwrap_or_default());
        Tally::parse(&first, &second)
    }

    /// At least as many as the sockets that use a port.
    pub(crate) fn in_use(self) -> u32 {
        self.used.saturating_add(self.time_wait)
    }

    pub(crate) fn parse(sockstat: &str, sockstat6: &str) -> Tally {
        let figure = |text: &str, line: &str, name: &str| {
            let mut words = text
                .lines()
                .find_map(|text| text.strip_prefix(line))?
                .split_whitespace();
            words.find(|word| *word == name)?;
            words.next()?.parse().ok()
        };
        Tally {
            used: figure(sockstat, "sockets:", "used").unwrap_or(0),
            time_wait: figure(sockstat, "TCP:", "tw").unwrap_or(0),
            tcp: [
                figure(sockstat, "TCP:", "inuse"),
                figure(sockstat6, "TCP6:", "inuse"),
            ],
            udp: [
                figure(sockstat, "UDP:", "inuse"),
                figure(sockstat6, "UDP6:", "inuse"),
            ],
        }
    }
}

/// Reads one namespace.
pub(crate) struct Sockets<'a> {
    visit: &'a Visit,
    limits: &'a mut Limits,
    diag: Option<diag::Diag>,
    pub(crate) tally: Tally,
}

impl<'a> Sockets<'a> {
    pub(crate) fn of(visit: &'a Visit, limits: &'a mut Limits) -> Sockets<'a> {
        Sockets {
            visit,
            limits,
            diag: None,
            tally: Tally::read(visit),
        }
    }

    /// Streams the selected sockets to `each`.
    pub(crate) fn for_each(
        &mut self,
        selection: Selection,
        mut each: impl FnMut(Entry),
    ) -> io::Result<()> {
        let in_use = if selection.protocol == Protocol::Tcp {
            self.tally.tcp
        } else {
            self.tally.udp
        };
        // `inuse` leaves out TCP sockets that are only bound, and TIME_WAIT.
        let is_counted = selection.protocol == Protocol::Udp
            || matches!(selection.kind, Kind::Listeners | Kind::Established);
        let mut each = |entry: Entry| {
            if selection.takes(&entry) {
                each(entry);
            }
        };
        let walks = |in_use| match (selection.protocol, selection.kind) {
            (Protocol::Tcp, Kind::Others) => in_use != Some(0) || self.tally.time_wait > 0,
            (Protocol::Tcp, Kind::Established) => in_use != Some(0),
            _ => false,
        };
        if self.visit.is_inside && walks(in_use[0]) && walks(in_use[1]) {
            match self.dump(selection, Family::Both, &mut each) {
                Err(error)
                    if diag::is_missing(&error) || error.kind() == io::ErrorKind::InvalidInput => {}
                result => return result,
            }
        }
        for (is_v6, in_use) in [(false, in_use[0]), (true, in_use[1])] {
            let selection = match in_use {
                Some(0) if is_counted => continue,
                Some(0) if self.tally.time_wait == 0 => Selection {
                    kind: Kind::Bound,
                    ..selection
                },
                _ => selection,
            };
            if !self.visit.is_inside {
                proc_net::dump(self.visit, selection.protocol, is_v6, &mut each)?;
            } else if let Err(error) = self.dump(
                selection,
                if is_v6 { Family::V6 } else { Family::V4 },
                &mut each,
            ) {
                if !diag::is_missing(&error) {
                    return Err(error);
                }
                let detail = format!(
                    "The kernel has no {}_diag, so its sockets come from /proc/net. That is slower, and does not \
                     show a socket's device, IPV6_V6ONLY, or a TCP socket that is only bound.",
                    selection.protocol
                );
                self.limits.note(LimitKind::SockDiag, detail);
                proc_net::dump(self.visit, selection.protocol, is_v6, &mut each)?;
            }
        }
        Ok(())
    }

    fn dump(
        &mut self,
        selection: Selection,
        family: Family,
        each: &mut dyn FnMut(Entry),
    ) -> io::Result<()> {
        let mut diag = self.diag.take().map_or_else(diag::Diag::open, Ok)?;
        diag.dump(selection, family, each)?;
        self.diag = Some(diag);
        Ok(())
    }
}
