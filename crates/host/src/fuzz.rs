//! Each parser with what must hold for any input. `cargo fuzz` and the property tests both call these.

use portwatch_model::{Origin, Protocol, Trace, printable};

use crate::bpf::record::{self, Record};

fn assert_is_text(text: &str) {
    assert_eq!(printable(text.as_bytes()), text);
}

fn assert_is_sound(origin: &Origin) {
    match origin {
        Origin::Pod { uid, container_id } => {
            assert!(
                uid.0
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            );
            assert!(
                container_id
                    .as_ref()
                    .is_none_or(|id| id.len() == 64 && id.is_ascii())
            );
        }
        Origin::Host { unit } => assert_is_text(unit.as_deref().unwrap_or_default()),
    }
}

pub fn cgroup(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (file, init) = text.split_once('\0').unwrap_or((&text, ""));
    assert_is_sound(&crate::cgroup::origin_in_file(file, init));
    assert_is_sound(&crate::cgroup::origin(file, init));
    let real = format!("/kubepods/pod{}/{}", "a".repeat(32), "b".repeat(64));
    assert_eq!(
        crate::cgroup::origin(&format!("{real}/{file}"), "/"),
        crate::cgroup::origin(&real, "/")
    );
}

pub fn tracer_record(bytes: &[u8]) {
    assert_eq!(record::found(bytes).is_some(), bytes.len() >= 24);
    let process = match record::record(bytes, "/init.scope") {
        Some(Record::Trace(Trace::Failed(failure))) => failure.process,
        Some(Record::Trace(Trace::UnixFailed(failure))) => {
            assert_is_text(&failure.name.to_string());
            failure.process
        }
        _ => return,
    };
    assert_is_text(&process.name);
    assert_is_text(process.executable.as_deref().unwrap_or_default());
    assert_is_sound(&process.origin);
}

pub fn netlink(bytes: &[u8]) {
    let mut sockets = 0;
    let _ = crate::sockets::diag::read_datagram(bytes, Protocol::Tcp, &mut |_| sockets += 1);
    assert!(sockets * 88 <= bytes.len());
}

#[cfg(test)]
pub(crate) fn seeded() -> proptest::prelude::ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::prelude::ProptestConfig {
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(seeded())]

    /// Small numbers make valid lengths and kinds likely.
    #[test]
    fn no_input_breaks_a_parser(
        bytes in proptest::collection::vec(proptest::prop_oneof![4 => 0u8..1, 2 => 0u8..100, 1 => 0u8..], 0..400),
    ) {
        cgroup(&bytes);
        tracer_record(&bytes);
        netlink(&bytes);
    }
}
