#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| portwatch_host::fuzz::tracer_record(bytes));
