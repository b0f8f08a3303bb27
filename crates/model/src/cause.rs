//! A finding's cause, as it is stored and printed.

use std::borrow::Cow;
use std::fmt;

use crate::Outcome;

/// The stable word for a cause, such as `replica`. It is empty where a finding has none.
///
/// The rules make it from their reason's enum of causes. One that was read back may be a later release's, and is shown as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CauseName(Cow<'static, str>);

impl CauseName {
    pub const NONE: CauseName = CauseName::new("");
    /// Of a finding that stands for many, whatever its reason.
    pub const MANY_PORTS: CauseName = CauseName::new("many-ports");

    pub const fn new(word: &'static str) -> CauseName {
        CauseName(Cow::Borrowed(word))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What it counts as in a finding's key. How one call fails differs between nodes, and changes as the caches on its way
    /// expire, so the causes that are outcomes count as one.
    pub fn in_key(&self) -> CauseName {
        match Outcome::ALL.iter().any(|it| it.as_str() == self.0) {
            true => CauseName::new("outcome"),
            false => self.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<String> for CauseName {
    fn from(word: String) -> CauseName {
        CauseName(word.into())
    }
}

impl fmt::Display for CauseName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}
