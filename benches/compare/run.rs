//! One run of perfscale or of what it is held against, as a process of its own.

use std::fs;
use std::path::Path;
use std::process::Command;

use perfscale_engine::model::units::{compact, grouped};
use perfscale_engine::model::{Summary, names};
use perfscale_testkit::{Broker, Cost, Kind, median};

use crate::TIME;

#[derive(Debug, Clone, Copy)]
pub struct Figures {
    pub rate: f64,
    pub cpu_nanos_each: f64,
    pub peak_bytes: f64,
}

impl Figures {
    fn new(count: u64, rate: f64, cost: &Cost) -> Self {
        Self { rate, cpu_nanos_each: cost.cpu.as_nanos() as f64 / count as f64, peak_bytes: cost.peak_bytes as f64 }
    }

    /// Of a program that prints its count and its rate.
    pub fn of_peer(command: &mut Command) -> Self {
        let cost = Cost::of(command);
        let printed = String::from_utf8_lossy(&cost.output.stdout);
        let (count, rate) = printed.trim().split_once(' ').unwrap_or_else(|| panic!("{:?}", cost.output));
        Self::new(count.parse().unwrap(), rate.parse().unwrap(), &cost)
    }

    pub fn median(all: impl Iterator<Item = Self> + Clone) -> Self {
        let of = |figure: fn(Self) -> f64| median(all.clone().map(figure));
        Self { rate: of(|it| it.rate), cpu_nanos_each: of(|it| it.cpu_nanos_each), peak_bytes: of(|it| it.peak_bytes) }
    }

    /// A second, nanoseconds of CPU for each, and MiB.
    pub fn cells(self) -> [String; 3] {
        [compact(self.rate), grouped(self.cpu_nanos_each as u64), grouped(self.peak_bytes as u64 >> 20)]
    }
}

/// A new one for each run, so that none finds what another has stored.
pub fn broker(kind: Kind) -> Broker {
    let broker = Broker::start(kind);
    (0..=16).for_each(|vu| broker.expect_topic(&format!("own.{vu}"), 1));
    broker
}

pub struct Ran {
    pub summary: Summary,
    pub cost: Cost,
}

impl Ran {
    /// `AT(OPTIONS)` in `test` stands for the keys that select `broker`. Without `iterations` it lasts for [`TIME`].
    pub fn test(test: &str, flags: &str, broker: &Broker, folder: &Path) -> Self {
        let at = regex::Regex::new(r"AT\((.*?)\)").unwrap();
        let test = at.replace_all(test, |found: &regex::Captures<'_>| broker.keys_with(&found[1]));
        fs::write(folder.join("test.yaml"), &*test).unwrap();
        let mut command = perfscale(folder);
        command.args(["run", "-q", "-f", "test.yaml", "--summary-export=out.json"]).args(flags.split_whitespace());
        if !flags.contains("--iterations") && !flags.contains("--duration") {
            command.arg(format!("--duration={TIME:?}"));
        }
        if !flags.contains("--threads") {
            command.arg("--threads=2");
        }
        if test.contains("vars.url") {
            command.args([format!("--var=driver={}", broker.driver), format!("--var=url={}", broker.url)]);
        }
        let cost = Cost::of(&mut command);
        assert!(matches!(cost.output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&cost.output.stderr));
        Self { summary: Summary::from_json(&fs::read_to_string(folder.join("out.json")).unwrap()).unwrap(), cost }
    }

    /// Whether nothing failed, and every message was handled.
    pub fn is_clean(&self) -> bool {
        let Summary { errors, flows, .. } = &self.summary;
        errors.is_empty() && flows.iter().all(|flow| flow.dropped + flow.unfinished + flow.lost.unwrap_or(0) == 0)
    }

    #[track_caller]
    pub fn figures(&self, counter: &str) -> Figures {
        assert!(self.is_clean(), "{}", String::from_utf8_lossy(&self.cost.output.stdout));
        let metric = &self.summary.metrics[counter];
        Figures::new(metric.count(), metric.headline().unwrap(), &self.cost)
    }

    /// Runs `producers` flat out, and then ever slower until their consumers miss nothing.
    pub fn without_loss(run: impl Fn(&str) -> Self) -> Self {
        let mut ran = run("");
        let mut rate = ran.summary.metrics[names::RECEIVED].headline().unwrap();
        while !ran.is_clean() {
            ran = run(&format!("--rate=producers={rate:.0}"));
            rate *= 0.95;
        }
        ran
    }
}

pub fn perfscale(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_perfscale"));
    command.current_dir(folder);
    command
}
