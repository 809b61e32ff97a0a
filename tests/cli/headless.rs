//! Output, exports, exit codes and signals.

use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use perfscale_testkit::Signal;

use crate::support::{Folder, without_timings};

pub const SEEDED: &str = "vus: 5\niterations: 500\nsteps:
  - name: round trip
    use: pubsub
    with: { subject: s, publish: ['${vu}-${seq}', '${rand(1,1000)}'], subscribe: { count: 2 } }
    check: { body_contains: '7' }
thresholds: { pubsub_msgs_received: count==1000 }";

#[test]
fn the_summary_has_metrics_failures_gates_and_a_verdict() {
    let ran = Folder::with_test(
        "iterations: 4\nseed: 1\nsteps:
  - { name: \"order\\e[2J\", use: pubsub, with: { subject: s, publish: 'm${seq}', subscribe: }, check: { body_contains: m2 } }
thresholds: { pubsub_msgs_received: count>=4, pubsub_e2e_ms_failed: rate<50% }",
    )
    .run("run -f test.yaml -q")
    .expect(1, "");
    let expected = r"perfscale: 1 VU, T under load, seed 1

  pubsub_e2e_ms...........: avg=T p(50)=T p(90)=T p(95)=T p(99)=T min=T max=T count=4
  pubsub_msgs_published...: 4  T
  pubsub_msgs_received....: 4  T
  pubsub_msgs_rejected....: 0
  pubsub_msgs_dropped.....: 0
  pubsub_bytes_sent.......: 8  T
  pubsub_bytes_received...: 8  T
  pubsub_e2e_ms_failed....: 75.00%  3 out of 4
  pubsub_failed...........: 75.00%  3 out of 4
  pubsub_downtime.........: 0.00%
  pubsub_errors...........: 0
  pubsub_reconnects.......: 0
  checks_failed...........: 75.00%  3 out of 4
  iterations..............: 4  T
  iterations_failed.......: 75.00%  3 out of 4

failures
  3 × check in order\u{1b}[2J
      body_contains: `m2` is not in `m1`

gates
  ✓ pass  pubsub_msgs_received count>=4  actual 4
  ✗ FAIL  pubsub_e2e_ms_failed rate<50%  actual 75.00%
  ✗ FAIL  pubsub_failed rate<50%         actual 75.00%  (implied by the gate on pubsub_e2e_ms_failed)
  ✓ pass  pubsub_downtime rate<50%       actual 0.00%  (implied by the gate on pubsub_e2e_ms_failed)

FAILED: 2 of 4 gates failed";
    assert_eq!((without_timings(&ran.stdout).as_str(), ran.stderr.as_str()), (expected, ""));
}

#[test]
fn the_export_has_the_documented_fields_and_the_whole_histogram() {
    let ran = Folder::with_test(SEEDED).run("run -f test.yaml --seed 7").expect(0, "PASSED");
    let json = &ran.json;
    assert_eq!(
        (&json["format"], &json["meta"]["seed"], &json["meta"]["ended"]),
        (&1.into(), &7.into(), &"completed".into())
    );
    assert_eq!((&json["scenarios"]["default"]["vus"], &json["thresholds"]["status"]), (&5.into(), &"pass".into()));
    assert_eq!((&json["errors"][0]["step"], &json["errors"][0]["kind"]), (&"round trip".into(), &"check".into()));
    let per_second = 1000.0 / json["meta"]["duration_s"].as_f64().unwrap();
    assert_eq!(ran.figure("pubsub_msgs_published", "rate"), per_second);

    let bytes = BASE64_STANDARD.decode(json["metrics"]["pubsub_e2e_ms"]["hdr"].as_str().unwrap()).unwrap();
    let histogram = hdrhistogram::serialization::Deserializer::new().deserialize::<u64, _>(&mut &bytes[..]).unwrap();
    assert_eq!(histogram.len(), 1000);
    assert!(histogram.equivalent(histogram.max(), (ran.figure("pubsub_e2e_ms", "max") * 1e6).round() as u64));
}

#[test]
fn a_seed_gives_the_same_summary_on_any_number_of_threads() {
    let summary = |arguments| without_timings(&Folder::with_test(SEEDED).run(arguments).expect(0, "× check").stdout);
    assert_eq!(summary("run -f test.yaml --seed 7 --threads 1"), summary("tui -f test.yaml --seed 7 --threads 3"));
    assert_ne!(
        summary("run -f test.yaml --seed 7"),
        summary("run --no-tui -f test.yaml --seed 8").replace("seed 8", "seed 7")
    );
}

#[test]
fn the_pair_runs_in_one_process() {
    let ran = Folder::new().run("run -f producer.yaml -f consumer.yaml -c config.yaml --duration 500ms");
    assert!(ran.causes().is_empty() && ran.count("pubsub_msgs_received") >= 40, "{ran:?}");
    assert_eq!([&ran.json["scenarios"]["producer"]["vus"], &ran.json["scenarios"]["consumer"]["vus"]], [4, 4]);
}

#[test]
fn a_bad_file_exits_2_with_its_line_and_writes_nothing() {
    let folder =
        Folder::with_test("steps:\n  - use: pubsub\n    with:\n      subject: s\n      subscribe: { timout_ms: 5 }\n");
    let ran = folder.run("run -f test.yaml").expect(2, "test.yaml:5:20");
    assert!(ran.stderr.contains("subscribe: { timout_ms: 5 }") && ran.stderr.contains("`timeout_ms`"));
    assert!(ran.stdout.is_empty() && ran.json.is_null());
}

#[test]
fn bad_arguments_exit_2_before_anything_runs() {
    for (arguments, words) in [
        ("-f missing.yaml", "cannot read missing.yaml"),
        ("-f config.yaml", "no `steps`"),
        ("-f /dev/zero", "limit of 16 MiB"),
        ("-f roundtrip.yaml --var driver=kafak", "this build has: memory, nats"),
        ("-f roundtrip.yaml --var driver=nats", "`url` is empty"),
        ("-f roundtrip.yaml --var driver", "NAME=VALUE"),
        ("-f roundtrip.yaml --vus 2000000", "limit of 1,000,000"),
        ("-f roundtrip.yaml --summary-export no/such/folder.json", "cannot create a file"),
        ("-f roundtrip.yaml --summary-export roundtrip.yaml", "files that are read"),
        ("-f roundtrip.yaml --summary-export out.txt", ".json"),
    ] {
        Folder::new().run(&format!("run {arguments}")).expect(2, words);
    }
}

#[test]
fn files_saved_on_windows_give_the_same_result() {
    let test = "iterations: 1\nsteps:\n  - use: log\n    with:\n      message: |\n        заказ\n        42.50\n"
        .replace('\n', "\r\n");
    let with_bom = format!("\u{feff}{test}");
    for bytes in
        [test.into_bytes(), with_bom.clone().into_bytes(), with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        let folder = Folder::new();
        folder.write("test.yaml", bytes);
        folder.run("run -f test.yaml").expect(0, r"заказ\n42.50\n");
    }
    let folder = Folder::new();
    folder.write("test.yaml", b"steps: [{ use: log, with: { message: \xe7\xe0\xea } }]");
    folder.run("run -f test.yaml").expect(2, "save it as UTF-8");
}

#[test]
fn a_gate_with_no_data_fails() {
    let test = "iterations: 1\nsteps: [{ use: pubsub, with: { subject: s, subscribe: { timeout_ms: 1 } } }]\nthresholds: { pubsub_e2e_ms: p(95)<50 }";
    let ran = Folder::with_test(test).run("run -f test.yaml").expect(1, "p(95)<50  actual no data");
    assert!(
        ran.json["thresholds"]["violations"][0]["actual"].is_null()
            && ran.json["metrics"]["pubsub_e2e_ms"]["p95"].is_null()
    );
}

#[test]
fn a_second_step_that_always_times_out_fails_without_any_gate() {
    let test = "iterations: 3\nsteps:
  - { use: pubsub, with: { subject: a, publish: m, subscribe: } }
  - { name: await shipment, use: pubsub, with: { subject: b, subscribe: { timeout_ms: 10 } } }";
    Folder::with_test(test).run("run -f test.yaml").expect(1, "await shipment never succeeded: timed out after 10ms");
}

#[test]
fn a_signal_still_gives_the_summary_marked_incomplete() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let running = Folder::new().start("run -f roundtrip.yaml --duration 1h");
        running.wait_for_log("load started");
        running.signal(signal);
        assert_eq!(running.wait().expect(code, "INCOMPLETE").json["meta"]["ended"], "interrupted");
    }
}

#[test]
fn a_second_signal_exits_at_once() {
    let test =
        "graceful_stop: 1h\nsteps: [{ use: log, with: { message: asleep } }, { use: sleep, with: { seconds: 600 } }]";
    let running = Folder::with_test(test).start("run -f test.yaml");
    running.wait_for_log("asleep");
    running.signal(Signal::INT);
    running.wait_for_log("load ended");
    std::thread::sleep(std::time::Duration::from_millis(100));
    running.signal(Signal::INT);
    assert!(running.wait().expect(130, "").stdout.is_empty());
}

#[test]
fn progress_is_plain_on_a_pipe_and_nothing_is_written_unasked() {
    let folder = Folder::with_test(
        "duration: 6s\nsteps: [{ use: pubsub, with: { subject: s, publish: m } }, { use: sleep, with: { ms: 10 } }]",
    );
    let files = || std::fs::read_dir(folder.path("")).unwrap().count();
    let (before, output) = (files(), folder.command("tui -f test.yaml").output().unwrap());
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        stderr.contains(" / 00:06  1 VU  published ") && stderr.lines().count() == 1 && !stderr.contains('\x1b'),
        "{stderr}"
    );
    assert_eq!(files(), before);
}

#[test]
fn a_reader_that_has_gone_changes_no_exit_code() {
    let folder = Folder::with_test(SEEDED);
    let mut child = folder.command("run -f test.yaml").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn a_summary_that_cannot_be_written_is_an_error() {
    let (folder, full) = (Folder::with_test(SEEDED), std::fs::File::create("/dev/full").unwrap());
    let output = folder.command("run -f test.yaml").stdout(full).output().unwrap();
    assert!(
        output.status.code() == Some(3) && String::from_utf8_lossy(&output.stderr).contains("cannot write to stdout")
    );
}
