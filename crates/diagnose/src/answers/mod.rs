//! The answers of the cluster commands.

mod check;
mod diff;
mod drafted;
mod effort;
mod free;
mod listed;
mod named;
mod narrow;
mod overlays;
mod peers;
mod published;
mod sight;
mod who;
mod why;

pub use self::check::{Given, Objected, changed_namespaces, check};
pub use self::diff::{Difference, differences};
pub use self::drafted::{Drafted, draft_policy};
pub use self::free::{Objection, Offer, Safety};
pub use self::listed::{ListedFinding, ListedKey, closed_findings, open_findings};
pub use self::named::Named;
pub use self::narrow::narrow;
pub use self::peers::{Asking, CallState, Peer, PeerName, Peers, Subject, Unread, Watched};
pub use self::published::published_findings;
pub use self::sight::{Asked, Blindness, Sight, Unseen, Weight, agents_wanted, unseen};
pub use self::who::{Party, PortFilter, Use, Way, uses, uses_of_cluster_ips, uses_with_pods};
pub use self::why::{
    AtAddress, Evidence, Health, HostName, OneCaller, PodsToRead, Referred, Target, Walk,
    WalkCause, Why, arguments, candidates, for_host, for_webhook, is_known, why, why_from,
};
