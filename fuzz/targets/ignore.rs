#![no_main]

use portwatch_diagnose::{Ignore, IgnoreProcess, Silence, Topic, complaint};
use portwatch_model::{MAX_IGNORE_BYTES, ObjectRef, Owner, PodRef, printable};

// A malformed annotation gets a complaint that fits an Event and is plain text, and silences nothing.
libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = text.parse::<IgnoreProcess>();
    let complaint = complaint(text, ObjectRef::node("node-a"), Owner::Unknown);
    let is_malformed = text.len() > MAX_IGNORE_BYTES || text.parse::<Ignore>().is_err();
    assert_eq!(complaint.is_some(), is_malformed);
    if let Some(complaint) = complaint {
        let message = complaint.worded().problem.message;
        assert!(message.len() <= 1024);
        assert_eq!(printable(message.as_bytes()), message);
        let pod = PodRef {
            ignore: Some(text.into()),
            ..PodRef::default()
        };
        let topic = Topic {
            owner: &Owner::in_pod(&pod.into(), None),
            ..Topic::of(&complaint)
        };
        assert!(Silence::default().rule(topic).is_none());
    }
});
