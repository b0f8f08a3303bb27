//! A bind fails because the port is taken. Whether that is a fault is for `views::binds` to say.

mod cause;
mod planned;
pub(crate) mod unix;
mod wording;

pub(crate) use self::wording::draft;
use super::Rule;

pub(super) const RULE: Rule = Rule {
    in_plan: planned::in_plan,
    ..Rule::NONE
};
