//! Callers, to and from their stored form.

use portwatch_model::Caller;

pub(super) fn write_caller(caller: &Caller) -> String {
    match caller {
        Caller::Within => "within".into(),
        Caller::Node => "node".into(),
        Caller::Address(ip) => ip.to_string(),
    }
}

pub(super) fn read_caller(word: &str) -> Option<Caller> {
    match word {
        "within" => Some(Caller::Within),
        "node" => Some(Caller::Node),
        address => address.parse().ok().map(Caller::Address),
    }
}
