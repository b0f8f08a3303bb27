//! What NetworkPolicies admit, why they deny, and which calls they have to admit.

mod admission;
mod attempt;
mod breaches;
mod denial;
mod pods;
mod seen;
mod stable_labels;
mod traffic;

pub(crate) use self::admission::selects;
pub use self::admission::{Admission, Doubt, Evaluator, Passage};
pub(crate) use self::attempt::DNS_PORT;
pub use self::attempt::{Attempt, End, Member};
pub(crate) use self::breaches::{Breach, Breaches};
pub(crate) use self::denial::{Denial, Denials, Miss, Nearest, Outsider};
pub(crate) use self::seen::{SeenCall, Side};
pub(crate) use self::stable_labels::{common_labels, selecting_labels};
pub(crate) use self::traffic::Traffic;
pub use self::traffic::unnamed_peers;
