//! Objects and ports, as kubectl writes them.

use portwatch_model::{ObjectRef, Port, Protocol};

/// `pod/web`
pub(crate) fn object_name(object: &ObjectRef) -> String {
    format!("{}/{}", object.kind.as_str().to_lowercase(), object.name)
}

pub(crate) fn port_name(port: Port, protocol: Protocol) -> String {
    format!("{port}/{protocol}")
}
