//! The answers of `who`, `free` and `check`.

mod check;
mod free;
mod unseen;
mod who;

pub use self::check::check;
pub use self::free::{Objection, Offer, Safety};
pub use self::unseen::{Blindness, Unseen, unseen};
pub use self::who::{Party, PortFilter, Use, Way, uses};
