//! Incidents played to the Tracker, timing included.

mod causes;
mod conflict_life;
mod excuses;
mod floods;
mod inference;
mod readiness;
mod risks;
mod silent_faults;
mod stage;
