//! Runs `perfscale` in a folder of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use perfscale_testkit::{Signal, eventually, signal};
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_perfscale");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// It starts with the examples in it.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        for example in fs::read_dir(Path::new(ROOT).join("examples")).unwrap().map(Result::unwrap) {
            if example.path().is_file() {
                fs::copy(example.path(), folder.0.path().join(example.file_name())).unwrap();
            }
        }
        folder
    }

    /// With `yaml` as `test.yaml`.
    pub fn with_test(yaml: &str) -> Self {
        let folder = Self::new();
        folder.write("test.yaml", yaml);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap_or_default()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments.split_whitespace()).current_dir(&self.0).stdin(Stdio::null());
        command
    }

    /// Gives the exit code, stdout and stderr.
    pub fn call(&self, arguments: &str) -> (i32, String, String) {
        let ran = self.command(arguments).output().unwrap();
        let [stdout, stderr] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (ran.status.code().unwrap(), stdout, stderr)
    }

    /// Also asks for the JSON summary and a log.
    pub fn start(self, arguments: &str) -> Running {
        let mut command = self.command(&format!("{arguments} --summary-export out.json --log-file out.log"));
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(self.path(name)).unwrap());
        Running { child: command.stdout(stdout).stderr(stderr).spawn().unwrap(), folder: self }
    }

    pub fn run(self, arguments: &str) -> Ran {
        self.start(arguments).wait()
    }
}

/// Killed when dropped.
pub struct Running {
    child: Child,
    pub folder: Folder,
}

impl Running {
    pub fn wait_for_log(&self, words: &str) {
        eventually(words, || self.folder.read("out.log").contains(words).then_some(()));
    }

    pub fn signal(&self, which: Signal) {
        signal(self.child.id(), which);
    }

    pub fn wait(mut self) -> Ran {
        let code = eventually("perfscale to exit", || self.child.try_wait().unwrap()).code();
        let [stdout, stderr, log] = ["stdout", "stderr", "out.log"].map(|name| self.folder.read(name));
        Ran { code, stdout, stderr, log, json: self.folder.json("out.json") }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub log: String,
    pub json: Value,
}

impl Ran {
    /// Asserts the exit code, and that the output has these `words`.
    #[track_caller]
    pub fn expect(self, code: i32, words: &str) -> Self {
        let output = format!("{}\n{}", self.stdout, self.stderr);
        assert!(
            self.code == Some(code) && output.contains(words),
            "exit {:?}, wanted {code} and `{words}`:\n{output}",
            self.code
        );
        self
    }

    /// Asserts that no secret is on screen, in the log or in the export.
    #[track_caller]
    pub fn discreet(self) -> Self {
        let everything = [self.stdout.as_str(), &self.stderr, &self.log, &self.json.to_string()].concat();
        assert!(!["s3cret", "PRIVATE KEY", ": SU"].iter().any(|secret| everything.contains(secret)), "{everything}");
        self
    }

    /// Asserts that every run of a test's one step failed for this `cause`, which `metric` counted.
    #[track_caller]
    pub fn expect_failure(self, metric: &str, cause: &str, words: &str) -> Self {
        let ran = self.expect(1, words);
        assert_eq!((ran.causes(), ran.figure(metric, "rate")), (vec![cause], 1.0), "{}", ran.stdout);
        ran
    }

    /// Whether its gates held may depend on the machine's speed.
    #[track_caller]
    pub fn expect_words(self, words: &str) -> Self {
        let code = i32::from(self.code == Some(1));
        self.expect(code, words)
    }

    #[track_caller]
    pub fn count(&self, metric: &str) -> u64 {
        self.json["metrics"][metric]["count"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn figure(&self, metric: &str, field: &str) -> f64 {
        self.json["metrics"][metric][field].as_f64().unwrap()
    }

    /// A figure of its first flow.
    #[track_caller]
    pub fn ledger(&self, field: &str) -> u64 {
        self.json["flows"][0][field].as_u64().unwrap_or_else(|| panic!("`{field}` is unknown: {}", self.stdout))
    }

    pub fn causes(&self) -> Vec<&str> {
        self.json["errors"].as_array().unwrap().iter().map(|group| group["kind"].as_str().unwrap()).collect()
    }

    pub fn violated(&self) -> Vec<&str> {
        let violations = self.json["thresholds"]["violations"].as_array().unwrap();
        violations.iter().map(|gate| gate["metric"].as_str().unwrap()).collect()
    }
}

/// A test of one pub/sub step on NATS.
pub fn on_nats(url: &str, with: &str) -> String {
    step(&format!("driver: nats, url: '{url}', {with}"))
}

/// Producers with this `load`, and three consumers, on the broker that `keys` select.
pub fn pipeline(keys: &str, load: &str, subscribe: &str) -> String {
    let steps = |with: &str| format!("steps: [{{ use: pubsub, with: {{ {keys}, subject: s, {with} }} }}]");
    let [producer, consumer] = ["publish: '${stamp}'", &format!("subscribe: {{ {subscribe} }}")].map(steps);
    format!("scenarios:\n  producers: {{ {producer}, {load} }}\n  consumers: {{ {consumer}, vus: 3 }}\n")
}

/// A test of one pub/sub step.
pub fn step(with: &str) -> String {
    one("pubsub", with)
}

/// A test of one step.
pub fn one(action: &str, with: &str) -> String {
    format!("steps:\n  - {{ use: {action}, with: {{ {with} }} }}\n")
}

/// Runs `test` with `HOST` in it as `host`, and asserts that it shows no secret.
#[track_caller]
pub fn run_against(host: impl ToString, test: &str, flags: &str) -> Ran {
    Folder::with_test(&test.replace("HOST", &host.to_string())).run(&format!("run -f test.yaml {flags}")).discreet()
}

/// A summary with its times and rates blanked out.
pub fn without_timings(summary: &str) -> String {
    let timing = regex::Regex::new(r"[\d.]+(ns|µs|ms|s|/s)\b").unwrap();
    timing.replace_all(summary, "T").replace("\r\n", "\n").trim().to_owned()
}
