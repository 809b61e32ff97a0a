//! The summary in each format, read back by parsers that are not ours.

use std::process::Stdio;

use perfscale_testkit::{Broker, Kind, on_every_broker};
use pulldown_cmark::{Event, Options, Parser};
use serde_json::{Value, json};

use crate::support::{BINARY, Folder, ROOT, step};

const EXPORTS: &str = "--summary-export a.json --summary-export a.xml --summary-export a.md --summary-export a.HTML";
const FILES: [&str; 4] = ["a.json", "a.xml", "a.md", "a.HTML"];

on_every_broker!(the_summary_names_the_broker_and_its_version);

fn the_summary_names_the_broker_and_its_version(broker: &mut Broker) {
    broker.expect_topic("s", 1);
    let test = step(&format!("{}, subject: s, publish: m", broker.keys()));
    let target = Folder::with_test(&test).run("run -f test.yaml --iterations 1").json["meta"]["targets"][0].clone();
    let pattern = match broker.kind {
        Kind::Nats | Kind::JetStream => r#"^"nats-server \d+\.\d+"#,
        Kind::Mqtt3 | Kind::Mqtt5 => r#"^"mosquitto version \d+\.\d+"#,
        Kind::RedisChannels | Kind::RedisStreams => r#"^"(redis|valkey) [\d.]+"$"#,
        _ => "^null$",
    };
    assert!(target["label"].as_str().unwrap().ends_with(&broker.url), "{target}");
    assert!(regex::Regex::new(pattern).unwrap().is_match(&target["version"].to_string()), "{target}");
}

/// Each case's name, with the name of the element inside it.
fn cases(xml: &str) -> Vec<(String, String)> {
    let document = roxmltree::Document::parse(xml).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let cases: Vec<(String, String)> = cases
        .map(|case| {
            (case.attribute("name").unwrap().into(), case.first_element_child().unwrap().tag_name().name().into())
        })
        .collect();
    let count = |kind| cases.iter().filter(|(_, inside)| inside == kind).count().to_string();
    let stated = ["tests", "failures", "errors"].map(|name| document.root_element().attribute(name).unwrap());
    assert_eq!(stated, [cases.len().to_string(), count("failure"), count("error")]);
    cases
}

fn kinds(xml: &str) -> Vec<String> {
    cases(xml).into_iter().map(|(_, kind)| kind).collect()
}

#[test]
fn junit_has_a_case_for_each_gate_and_fails_whenever_the_run_does() {
    let gates = "  - { use: thresholds, severity: warn, with: { iterations: count>9 } }\nthresholds: { iterations: [count==3, count<3] }";
    let folder = Folder::with_test(&(step("subject: s, publish: m") + gates));
    assert_eq!(folder.call(&format!("run -f test.yaml --iterations 3 {EXPORTS}")).0, 1);
    let expected =
        [("iterations count>9", "skipped"), ("iterations count==3", "system-out"), ("iterations count<3", "failure")];
    assert_eq!(cases(&folder.read("a.xml")), expected.map(|(name, kind)| (name.to_owned(), kind.to_owned())));

    for (test, expected) in [
        (step("subject: s, publish: m"), &["system-out"][..]),
        (
            step("subject: s, subscribe: { timeout_ms: 1 }") + "thresholds: { iterations: count>0 }",
            &["system-out", "failure"],
        ),
        (step("driver: nats, url: '127.0.0.1:1', subject: s, publish: m"), &["error"]),
    ] {
        folder.write("test.yaml", test);
        folder.call(&format!("run -f test.yaml --iterations 1 {EXPORTS}"));
        assert_eq!(kinds(&folder.read("a.xml")), expected);
    }
}

#[test]
fn what_users_wrote_stays_text_in_every_format() {
    let odd = json!("<script>x</script> ]]> | `*a*` [l](u)\n\u{1b}[31m&amp;\u{ffff}");
    let folder = Folder::with_test(&format!(
        "steps:
  - {{ name: {odd}, use: pubsub, with: {{ subject: s, publish: {odd}, subscribe: }}, check: {{ body_contains: absent }} }}
  - {{ use: thresholds, message: {odd}, with: {{ iterations: count>9 }} }}"
    ).replace('\u{ffff}', "\\uffff"));
    let (_, text, _) = folder.call(&format!("run -f test.yaml --iterations 1 {EXPORTS}"));
    assert_is_text(&folder, &text);

    // Another tool may have put the characters back.
    let stored = folder.read("a.json").replace(r"\\u{1b}", r"\u001b").replace(r"\\n", r"\n");
    folder.write("edited.json", stored);
    folder.call("report edited.json -o a.xml -o a.md -o a.HTML");
    assert_is_text(&folder, &folder.call("report edited.json").1);
}

fn assert_is_text(folder: &Folder, text: &str) {
    let shown = r"<script>x</script> ]]> | `*a*` [l](u)\n\u{1b}[31m&amp;\u{ffff}";
    let [json, xml, markdown, html] = FILES.map(|name| folder.read(name));
    assert!([text, &json, &xml, &markdown, &html].iter().all(|it| !it.contains('\u{1b}')) && text.contains(shown));
    assert_eq!(json.parse::<Value>().unwrap()["steps"][0]["step"], shown);
    let document = roxmltree::Document::parse(&xml).unwrap();
    assert!(document.descendants().any(|node| node.attribute("message").is_some_and(|it| it.ends_with(shown))));
    let read: String = Parser::new_ext(&markdown, Options::ENABLE_TABLES)
        .map(|event| if let Event::Text(text) = event { text.to_string() } else { "¦".to_owned() })
        .collect();
    assert!(read.contains(&format!("¦check¦¦{shown}¦¦")) && !markdown.contains("<script"), "{read}");
    assert!(html.contains("<td>&lt;script&gt;x&lt;/script&gt; ]]&gt; |") && !html.contains("<script"));
}

#[test]
fn a_stored_run_gives_the_same_reports_later_however_few_its_samples() {
    let folder = Folder::with_test(&step("subject: s, subscribe: { timeout_ms: 1 }"));
    for arguments in [
        "-f test.yaml --iterations 1",
        "-f follow-up.yaml --vus 1 --iterations 1",
        "-f pool-sizing.yaml --duration 2500ms",
    ] {
        let (_, text, _) = folder.call(&format!("run {arguments} {EXPORTS}"));
        let written = FILES.map(|name| folder.read(name));
        // PowerShell's `>` saves it so.
        folder.write(
            "saved.json",
            format!("\u{feff}{}", written[0]).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        );
        assert_eq!(
            folder.call("report saved.json -o b.json -o b.xml -o b.md -o b.HTML"),
            (0, String::new(), String::new())
        );
        assert_eq!(FILES.map(|name| folder.read(&name.replace("a.", "b."))), written);
        assert_eq!(folder.call("report saved.json").1, text);
        cases(&written[1]);
        let mut drawings =
            written[3].split("<svg").skip(1).map(|it| format!("<svg{}</svg>", it.split("</svg>").next().unwrap()));
        assert!(
            drawings
                .all(|svg| roxmltree::Document::parse(&svg).is_ok() && !svg.contains("NaN") && !svg.contains("inf"))
        );
        assert!(!["src=", "href=\"h", "url(", "@import"].iter().any(|fetch| written[3].contains(fetch)));
    }
    let (html, summary) = (folder.read("a.HTML"), folder.json("a.json"));
    for title in ["Gates", "pubsub_e2e_ms", "pubsub_e2e_ms, samples", "Throughput, a second", "Backlog", "Ledger"] {
        assert!(html.contains(&format!("<h2>{title}</h2>")), "{title}");
    }
    let number = |value: &Value| value.as_f64().unwrap();
    let sent = |moment: &Value| number(&moment["per_second"]["pubsub_msgs_published"]) * number(&moment["span_s"]);
    let charted: f64 = summary["timeline"].as_array().unwrap().iter().map(sent).sum();
    assert!((0.8..=1.0001).contains(&(charted / number(&summary["metrics"]["pubsub_msgs_published"]["count"]))));
}

#[test]
fn a_summary_from_an_earlier_release_is_reported_and_compared() {
    let (folder, stored) = (Folder::new(), format!("{ROOT}/engine/tests/engine/format-1.json"));
    assert_eq!(folder.call(&format!("report {stored} -o a.xml -o a.md -o a.HTML")).0, 0);
    assert!(!cases(&folder.read("a.xml")).is_empty() && folder.read("a.HTML").contains("Latency"));
    for (content, words) in [("{", "not a perfscale summary"), (r#"{"format":9}"#, "needs a newer perfscale")] {
        folder.write("bad.json", content);
        std::assert_matches!(folder.call("report bad.json"), (2, _, error) if error.contains(words));
    }
    assert!(
        matches!(folder.call(&format!("report {stored} -o a.pdf")), (2, _, error) if error.contains(".md or .html"))
    );
}

#[test]
fn a_dash_prints_the_json_and_nothing_else() {
    let (code, stdout, _) = Folder::new().call("run -f producer.yaml --iterations 7 --summary-export -");
    assert_eq!((code, &stdout.parse::<Value>().unwrap()["metrics"]["iterations"]["count"]), (0, &json!(7)));
}

#[test]
fn no_command_minds_a_reader_that_has_gone_or_a_closed_stdin() {
    let folder = Folder::new();
    folder.call("run -f producer.yaml --iterations 1 --summary-export a.json");
    let commands =
        ["--help", "schema", "completions bash", "lint producer.yaml", "report a.json", "compare a.json a.json"];
    for arguments in commands.into_iter().chain(["demo --print", "tui -f producer.yaml --iterations 1"]) {
        let run = |stdout: Stdio| {
            let mut shell = std::process::Command::new("sh");
            let ran = shell
                .args(["-c", &format!("exec '{BINARY}' {arguments} <&-")])
                .current_dir(folder.path(""))
                .stdout(stdout);
            let ran = ran.output().unwrap();
            assert!(
                ran.status.success() && ran.stderr.is_empty() && !ran.stdout.contains(&0x1b),
                "{arguments}: {ran:?}"
            );
            ran.stdout
        };
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        run(writer.into());
        assert!(!run(Stdio::piped()).is_empty());
    }
}
