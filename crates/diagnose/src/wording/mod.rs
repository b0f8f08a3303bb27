//! What all messages share: whom a message may name, and common phrases.

pub(crate) mod audience;
pub(crate) mod phrases;
