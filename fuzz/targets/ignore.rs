#![no_main]

use portwatch_diagnose::{Ignore, IgnoreProcess, Topic, complaint};
use portwatch_model::{ObjectRef, Owner, printable};

// A malformed annotation gets a complaint that fits an Event and is plain text, and silences nothing.
libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = text.parse::<IgnoreProcess>();
    let complaint = complaint(text, ObjectRef::node("node-a"), Owner::Unknown);
    assert_eq!(complaint.is_some(), text.parse::<Ignore>().is_err());
    if let Some(complaint) = complaint {
        let message = complaint.worded().problem.message;
        assert!(message.len() <= 1024);
        assert_eq!(printable(message.as_bytes()), message);
        assert!(!Ignore::annotation_covers(
            Some(text),
            Topic::of(&complaint)
        ));
    }
});
