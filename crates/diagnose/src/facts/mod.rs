//! What is true of ports, whoever asks. The agent, the controller and `check` all go by these.

pub(crate) mod addresses;
pub(crate) mod bind_rule;
pub(crate) mod callers;
pub(crate) mod declared;
pub(crate) mod idle;
pub(crate) mod idle_ports;
pub(crate) mod judged_ports;
pub(crate) mod near_labels;
pub(crate) mod networks;
pub(crate) mod ownership;
pub(crate) mod planned_ports;
pub(crate) mod policy;
pub(crate) mod programs;
pub(crate) mod ranges;
pub(crate) mod reachability;
pub(crate) mod routes;
pub(crate) mod scheduling;
pub(crate) mod service_ports;
pub(crate) mod serving;
pub(crate) mod shadowing;
pub(crate) mod silence;
pub(crate) mod silencing;
pub(crate) mod way;
pub(crate) mod well_known;
