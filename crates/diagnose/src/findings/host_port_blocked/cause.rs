//! The causes of a HostPortBlocked.

use crate::findings::{causes, fix};

causes! {
    HostPortBlocked:
    Claimed = "claimed" ("Pending, as another pod claims its host port.", "Move one to another port or node."),
    Replica = "replica" ("Pending, as each node has a replica.", "Lower the replicas, or add a node."),
    Rollout = "rollout" ("Pending, as the old pod has its host port.", fix::OLD_PODS_FIRST),
}
