//! What the reasons share.

pub(crate) mod advice;
pub(crate) mod causes;
pub(crate) mod denial;
pub(crate) mod draft;
pub(crate) mod failed_call;
pub(crate) mod failing;
pub(crate) mod missing_port;
pub(crate) mod risks;
pub(crate) mod rule;
