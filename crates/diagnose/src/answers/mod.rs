//! The answers of `who`, `free`, `check` and `why`.

mod check;
mod free;
mod unseen;
mod who;
mod why;

pub use self::check::check;
pub use self::free::{Objection, Offer, Safety};
pub use self::unseen::{Blindness, Unseen, unseen};
pub use self::who::{Party, PortFilter, Use, Way, uses};
pub use self::why::{Evidence, Health, Walk, why_pods, why_service};
