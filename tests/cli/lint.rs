//! Files as people write and save them: `lint`, the schema, and what is refused.

use std::net::TcpListener;

use serde_json::Value;

use crate::support::{BINARY, Folder, step, without_timings};

/// Each line that ends in a comment has one mistake, whose message has those words.
const MISTAKES: &str = "\
vsu: 4 # did you mean `vus`?
duration: 5M # small `m`
duration: 5m # duplicate key
seed: -1 # at least 0
stages:
  - { duration: 1s, target: 1, taget: 2 } # did you mean `target`?
steps:
  - use: pubsub
    subscribe: {} # belongs under `with`
    with:
      driver: nats
      url: ${{ vars.url }} # unknown variable
      options: { qos: 1 } # unknown key `qos`
      subject: a
      scope: VU # did you mean `vu`?
      publish:
        - ${sq} # did you mean `seq`?
        - { id: '${rand(9)}' } # wrong arguments
      subscribe:
        timout_ms: 5 # did you mean `timeout_ms`?
        count: many # a whole number
    check: { body_contain: a } # did you mean `body_contains`?
  - use: std/htp@v1 # unknown action
  - use: sleep
    with: { ms: -1 } # negative
thresholds:
  pubsub_e2e: p95<50 # did you mean `pubsub_e2e_ms`?
  pubsub_failed: rate<5 # from 0 to 1
";

#[test]
fn lint_reports_every_problem_at_once_in_order() {
    let (code, stdout, stderr) = Folder::with_test(MISTAKES).call("lint roundtrip.yaml test.yaml config.yaml");
    let expected: Vec<_> =
        MISTAKES.lines().zip(1..).filter_map(|(line, number)| Some((line.split_once(" # ")?.1, number))).collect();
    let reported: Vec<_> = stderr.split("error: ").skip(1).collect();
    assert_eq!((code, reported.len()), (2, expected.len()), "{stderr}");
    for (report, (words, line)) in reported.iter().zip(&expected) {
        assert!(report.matches(words).count() >= 2 && report.contains(&format!("test.yaml:{line}:")), "{report}");
    }
    assert_eq!(
        stdout,
        "roundtrip.yaml: ok\ntest.yaml: 18 problems\nconfig.yaml: ok as a config for `-c`; it has no steps\n"
    );
}

#[test]
fn lint_takes_what_a_run_takes_and_connects_to_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, folder) = (
        listener.local_addr().unwrap(),
        Folder::with_test(&step("driver: nats, url: '${{ vars.url }}', subject: s, publish: m")),
    );
    folder.write(
        "grpc.yaml",
        "steps: [{ use: grpc, with: { url: '${{ vars.url }}', method: a.B/C, reflection: true } }]",
    );
    assert_eq!(folder.call(&format!("lint test.yaml grpc.yaml -c config.yaml --var url={url}")).0, 0);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
    for (content, words) in [
        ("", "the file is empty"),
        ("steps: []", "no `steps`"),
        ("vus: 0", "at least 1"),
        ("step: []", "did you mean `steps`?"),
    ] {
        folder.write("test.yaml", content);
        std::assert_matches!(folder.call("lint test.yaml"), (2, _, error) if error.contains(words), "{content}");
    }
    assert_eq!(folder.call("lint absent.yaml").0, 2);
    folder.write(
        "test.yaml",
        step("driver: nats, options: { pasword: s3cret, tokne: s3cret }, headers: { Cookie: s3cret }"),
    );
    assert!(
        matches!(folder.call("lint test.yaml"), (2, _, error) if error.contains("`password`?") && !error.contains("s3cret"))
    );
}

pub fn schema() -> impl Fn(&str) -> Vec<String> {
    let schema: Value = Folder::new().call("schema").1.parse().unwrap();
    jsonschema::draft7::meta::validate(&schema).unwrap();
    let validator = jsonschema::draft7::new(&schema).unwrap();
    move |yaml| {
        let mut file: serde_yaml::Value = serde_yaml::from_str(yaml).unwrap();
        file.apply_merge().unwrap();
        validator.iter_errors(&serde_json::to_value(file).unwrap()).map(|error| error.to_string()).collect()
    }
}

#[test]
fn the_schema_refuses_mistakes_and_takes_what_the_loader_takes() {
    let complaints = schema();
    for (yaml, is_valid) in [
        ("vsu: 4", false),
        ("vus: 0", false),
        ("vus: many", false),
        ("{ vus: '4', duration: 30, rate: 120/m, poisson: 'yes', seed: '${{ env.SEED }}' }", true),
        ("steps: [{ with: {} }]", false),
        ("steps: [{ use: pubsbu }]", false),
        ("steps: [{ use: sleep, with: { subject: s } }]", false),
        ("steps: [{ uses: std/pubsub@v1, with: { subscribe: { timout_ms: 1 } } }]", false),
        ("steps: [{ use: pubsub, with: { scope: VU } }]", false),
        ("steps: [{ use: pubsub, with: { driver: nats, options: { qos: 1 } } }]", false),
        ("steps: [{ use: pubsub, with: { options: { qos: 1 }, subscribe: , publish: [1, { a: b }] } }]", true),
        ("steps: [{ use: pubsub, with: { driver: mqtt, options: { version: 5 } } }, '${{ vars.step }}']", true),
        ("steps: [{ use: thresholds, severity: warn, with: { 'iterations{scenario:a}': count>1 } }]", true),
        ("steps: [{ use: sleep, severity: warn }]", false),
        ("thresholds: { pubsub_e2e: p95<5 }", false),
        ("thresholds: { pubsub_e2e_ms: [p95] }", false),
    ] {
        assert_eq!(complaints(yaml).is_empty(), is_valid, "{yaml}: {:?}", complaints(yaml));
    }
}

const CLEAN: &str = "vus: 2
iterations: 4
seed: 1
steps:
  - name: заказ 注文
    use: pubsub
    with:
      subject: заказы.新
      publish:
        - '{\"цена\": 42.50, \"код\": 007}'
        - 42.50
        - 007
        - '“quoted”'
        - |
          two
          lines
      subscribe: { count: 5, timeout_ms: 60000 }
  - { use: log, with: { message: '${{ __last__.body }}' } }
";

#[test]
fn a_file_gives_the_same_however_it_was_saved() {
    let run = |content: &[u8]| {
        let folder = Folder::new();
        folder.write("test.yaml", content);
        let ran = folder
            .run("run -f test.yaml")
            .expect(0, r#"{"цена": 42.50, "код": 007}\n42.50\n007\n“quoted”\ntwo\nlines\n"#);
        (without_timings(&ran.stdout), ran.json["meta"]["fingerprint"].clone(), ran.json["steps"].clone())
    };
    let (marked, windows) = (format!("\u{feff}{CLEAN}"), format!("\u{feff}---\n{CLEAN}").replace('\n', "\r\n"));
    let quoted =
        regex::Regex::new(r"(vus|iterations|seed|count|timeout_ms): (\d+)").unwrap().replace_all(CLEAN, "$1: \"$2\"");
    let utf16 =
        [u16::to_le_bytes, u16::to_be_bytes].map(|bytes| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>());
    for saved in [marked.as_bytes(), windows.as_bytes(), quoted.as_bytes(), &utf16[0], &utf16[1]] {
        assert_eq!(run(saved), run(CLEAN.as_bytes()));
    }
}

#[test]
fn a_slip_of_the_keyboard_is_named_with_its_line() {
    for (old, new, words, line) in [
        ("    use:", "\tuse:", "indented with a tab", 6),
        ("заказы.新", "“заказы.新”", "curly quotes", 8),
        ("'{\"цена\": 42.50, \"код\": 007}'", "‘{“цена”: 42.50, “код”: 007}’", "curly quotes", 10),
        ("- 42.50", "- [a-${seq}]", "put quotes around a value that holds `${...}`", 11),
        ("      subscribe:", "    subscribe:", "belongs under `with`", 17),
        ("seed: 1", "seed:\u{a0}1", "no-break space", 3),
        ("seed: 1", "\u{a0}seed: 1", "no-break space", 3),
        ("    use:", "\u{a0}\u{a0}\u{a0}\u{a0}use:", "no-break space", 6),
        ("vus: 2", "```yaml\nvus: 2", "Markdown's fence", 1),
        ("seed: 1", "vus: 3", "duplicate key `vus`", 3),
        (&CLEAN[CLEAN.find("steps:").unwrap()..], "", "a config file goes after `-c`", 1),
    ] {
        let ran = Folder::with_test(&CLEAN.replacen(old, new, 1)).run("run -f test.yaml").expect(2, words);
        assert!(ran.stderr.contains(&format!("test.yaml:{line}:")), "{}", ran.stderr);
    }
}

#[test]
fn a_bomb_and_a_huge_file_are_refused_in_little_memory() {
    let folder = Folder::new();
    let levels = (1..30).map(|n| format!("v{n}: &v{n} [{}]\n", vec![format!("*v{}", n - 1); 9].join(",")));
    folder.write("bomb.yaml", format!("v0: &v0 x\n{}", levels.collect::<String>()));
    folder.write("dense.yaml", format!("vars: {{ a: [{}] }}", "a,".repeat(8_000_000)));
    std::fs::File::create(folder.path("huge.yaml")).unwrap().set_len(1 << 30).unwrap();
    for name in ["bomb.yaml", "dense.yaml", "huge.yaml"] {
        let script = format!("ulimit -v 524288 && exec '{BINARY}' run -f {name}");
        let ran = std::process::Command::new("sh").args(["-c", &script]).current_dir(folder.path("")).output().unwrap();
        let error = String::from_utf8_lossy(&ran.stderr);
        assert!(
            ran.status.code() == Some(2) && error.contains(" limit of ") && error.len() < 2000,
            "{name}: {error:.2000}"
        );
    }
}
