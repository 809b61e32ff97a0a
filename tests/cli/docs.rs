//! The examples and the docs stay true.

use std::fs;
use std::path::{Path, PathBuf};

use perfscale_engine::model::names;
use perfscale_engine::{Input, Plan};

use crate::support::{Folder, ROOT};

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    [files("", "md"), files("docs", "md")]
        .concat()
        .into_iter()
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

/// Those that are tests, and those that are CI jobs, which start with the name of their file.
fn yaml_blocks() -> (Vec<String>, Vec<String>) {
    let (block, text) =
        (regex::Regex::new("(?s)```yaml\n(.*?)```").unwrap(), pages().map(|(_, text)| text).collect::<String>());
    block.captures_iter(&text).map(|found| found[1].to_owned()).partition(|yaml| !yaml.starts_with("# ."))
}

#[test]
fn every_test_in_the_docs_loads() {
    let (tests, _) = yaml_blocks();
    assert!(tests.len() >= 10);
    for yaml in tests.iter().filter(|yaml| cfg!(feature = "mqtt") || !yaml.contains("driver: mqtt")) {
        let refused = Plan::load(&Input::from_yaml(yaml)).err();
        assert!(refused.is_none(), "{yaml}: {refused:?}");
    }
}

#[test]
fn every_example_fits_the_schema() {
    let (complaints, examples) =
        (crate::lint::schema(), [files("examples", "yaml"), files("examples/pipeline", "yaml")].concat());
    for yaml in examples.iter().map(|path| fs::read_to_string(path).unwrap()).chain(yaml_blocks().0) {
        assert_eq!(complaints(&yaml), [""; 0], "{yaml}");
    }
}

#[test]
fn the_commands_of_the_ci_jobs_work() {
    let (command, (_, jobs)) = (regex::Regex::new(r#"perfscale ((?:run|compare) [^"\\]*)"#).unwrap(), yaml_blocks());
    assert_eq!(jobs.len(), 2);
    for job in jobs {
        let (folder, job) = (Folder::new(), serde_yaml::from_str::<serde_json::Value>(&job).unwrap().to_string());
        folder.write("load.yaml", folder.read("producer.yaml") + "\niterations: 10");
        let call = |found: regex::Captures<'_>| {
            folder.write("baseline.json", folder.read("run.json"));
            folder.call(&found[1]).0
        };
        assert_eq!(command.captures_iter(&job).map(call).collect::<Vec<_>>(), [0, 0], "{job}");
    }
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let link = regex::Regex::new(r"\]\(([^):#]+)[#)]").unwrap();
    for (path, text) in pages() {
        for found in link.captures_iter(&text) {
            assert!(path.with_file_name(&found[1]).exists(), "{}: {}", path.display(), &found[1]);
        }
    }
}

#[test]
fn every_metric_is_documented() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/metrics.md")).unwrap();
    assert_eq!(names::ALL.iter().find(|name| !page.contains(&format!("`{name}`"))), None);
}

#[test]
fn every_example_runs_with_no_broker_and_no_failure() {
    for example in files("examples", "yaml") {
        let arguments = match example.file_name().unwrap().to_str().unwrap() {
            "config.yaml" => continue,
            "consumer.yaml" => "-f producer.yaml -f consumer.yaml".to_owned(),
            "pool-sizing.yaml" => "-f pool-sizing.yaml --vus consumers=30".to_owned(),
            name => format!("-f {name}"),
        };
        let ran = Folder::new().run(&format!("run {arguments} --duration 1s"));
        assert!(ran.causes().is_empty() && ran.count("iterations") > 0, "{arguments}: {ran:?}");
    }
}
