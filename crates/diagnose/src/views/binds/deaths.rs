//! The processes that have lately died of a failed bind. No one of them knows that it is the third.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{
    BindError, Demand, Exit, Moment, OwnerKey, Port, Protocol, UnixName, share_out,
};

use super::failure::Failure;
use super::tries::Tries;

/// So many deaths are a pattern, if they come within [`MEMORY`].
pub(crate) const PATTERN: usize = 3;
const MEMORY: Duration = Duration::from_secs(300);
/// Processes that are killed within this time of each other went with their container or their parent.
const TOGETHER: Duration = Duration::from_secs(1);
const MAX_SITES: usize = 512;

/// What a loser could not bind.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wanted {
    Port {
        protocol: Protocol,
        port: Option<Port>,
        error: BindError,
    },
    Name(UnixName),
}

impl From<&Failure> for Wanted {
    fn from(failure: &Failure) -> Wanted {
        Wanted::Port {
            protocol: failure.attempt.protocol,
            port: failure.attempt.port,
            error: failure.error,
        }
    }
}

/// One port or name in one run of a container, or in one unit or program of the host.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Site {
    owner: OwnerKey,
    container_id: Option<String>,
    wanted: Wanted,
    is_exec: bool,
}

impl Site {
    fn of(failure: &Tries, wanted: Wanted) -> Site {
        Site {
            owner: failure.owner.clone(),
            container_id: failure
                .origin()
                .and_then(|origin| origin.container_id())
                .map(String::from),
            wanted,
            is_exec: failure.loser.exec_starter().is_some(),
        }
    }
}

/// The latest few deaths at each site, the oldest first.
#[derive(Default)]
pub(crate) struct Deaths(BTreeMap<Site, Vec<Moment>>);

impl Deaths {
    pub(crate) fn record(&mut self, failure: &Tries, wanted: Wanted) {
        let Some(ending) = failure.ending.filter(|_| failure.has_died()) else {
            return;
        };
        let deaths = self.0.entry(Site::of(failure, wanted)).or_default();
        // One process can fail at several addresses.
        let is_counted = deaths.last().is_some_and(|&last| {
            last == ending.at || ending.exit == Exit::Killed && ending.at.since(last) < TOGETHER
        });
        if !is_counted {
            deaths.push(ending.at);
            deaths.drain(..deaths.len().saturating_sub(PATTERN));
        }
        if self.0.len() > MAX_SITES {
            let mut sites = Vec::from_iter(std::mem::take(&mut self.0));
            sites.sort_by_key(|(_, deaths)| Reverse(deaths.last().copied()));
            // More than one place is freed, so that a flood does not cause this at each death.
            share_out(&mut sites, MAX_SITES - MAX_SITES / 8, |(site, _)| {
                Demand::one(None, &site.owner)
            });
            self.0.extend(sites);
        }
    }

    pub(crate) fn forget_old(&mut self, now: Moment) {
        self.0.retain(|_, deaths| {
            deaths.retain(|&at| now.since(at) <= MEMORY);
            !deaths.is_empty()
        });
    }

    /// Those at the failure's site, if its own loser is among the dead.
    pub(crate) fn like(&self, failure: &Tries, wanted: Wanted) -> &[Moment] {
        if failure.has_died() {
            self.0
                .get(&Site::of(failure, wanted))
                .map_or(&[], Vec::as_slice)
        } else {
            &[]
        }
    }
}
