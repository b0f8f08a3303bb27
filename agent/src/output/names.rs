//! Objects, ports and lists, as kubectl writes them.

use portwatch_model::{ObjectRef, Port, Protocol};

/// `pod/web`
pub(crate) fn object_name(object: &ObjectRef) -> String {
    format!("{}/{}", object.kind.as_str().to_lowercase(), object.name)
}

pub(crate) fn port_name(port: Port, protocol: Protocol) -> String {
    format!("{port}/{protocol}")
}

pub(crate) fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|it| it.to_string())).join(separator)
}
