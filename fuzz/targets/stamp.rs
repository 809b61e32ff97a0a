#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| perfscale_engine::fuzzing::stamp(input));
