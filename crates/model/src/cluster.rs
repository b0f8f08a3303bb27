//! What the cluster rules see.
