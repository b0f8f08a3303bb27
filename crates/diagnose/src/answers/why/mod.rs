//! Why a Service or some pods turn callers away: each port, from the caller to the socket.

mod pods;
mod service;
mod walk;

pub use self::pods::why_pods;
pub use self::service::why_service;
pub use self::walk::{Evidence, Health, Walk};
