//! Incidents, as a Tracker sees them on a node made of plain data, and as the rules see them in small clusters.

mod advice;
mod agreement;
mod causes;
mod cluster;
mod conflict_life;
mod drawn;
mod excuses;
mod floods;
mod harms;
mod inference;
mod pools;
mod readiness;
mod recovery;
mod restarts;
mod risks;
mod silent_faults;
mod stage;
mod static_pods;
mod timing;
mod unseen;
