//! A bind fails because the port is taken. Whether that is a fault is for `views::binds` to say.

mod cause;
mod explanation;
mod planned;
pub(crate) mod unix;
mod wording;

use self::cause::Cause;
pub(crate) use self::wording::draft;
use super::{Rule, fix};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    in_plan: planned::in_plan,
    ..Rule::new("A program cannot bind its port.", fix::MOVE)
};
