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
mod host_ports;
mod inference;
mod pools;
mod queues;
mod readiness;
mod recovery;
mod refusals;
mod restarts;
mod risks;
mod silent_faults;
mod stage;
mod static_pods;
mod timing;
mod unix;
mod unseen;
mod wrong_ports;
