//! The verdict and the searches against simulated queues, whose right answers are known.

use std::collections::VecDeque;
use std::time::Duration;

use super::*;
use crate::load::Work;
use crate::metrics::{HistogramId, Interval, Owner, Recorder, Registry};
use crate::model::{Search, SearchTarget, Setting, TrialResult, Verdict};

const TICK: f64 = 0.25;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Evenly paced messages, each given to a random member. Times are in seconds.
struct Queues {
    rate: f64,
    work: Work,
    limit_ms: f64,
    is_paused: bool,
    next_arrival: f64,
    /// For each member, its messages: when each arrived, when it will be done, and its work.
    members: Vec<VecDeque<(f64, f64, Duration)>>,
    sample: Sample,
    random: fastrand::Rng,
    recorder: Recorder,
    times: [HistogramId; 2],
}

impl Queues {
    fn new(vus: u32, rate: f64, work: Work, limit_ms: f64, seed: u64) -> Self {
        let mut registry = Registry::default();
        let times = ["e2e", "work"].map(|name| registry.histogram(Owner::Run, name));
        let (random, recorder) = (fastrand::Rng::with_seed(seed), Recorder::new(&registry));
        let sample = Sample { vus, is_ready: true, ..Sample::default() };
        Self {
            rate,
            work,
            limit_ms,
            is_paused: false,
            next_arrival: 0.0,
            members: Vec::new(),
            sample,
            random,
            recorder,
            times,
        }
    }

    fn tick(&mut self) -> (Sample, Interval) {
        let (vus, now) = (self.sample.vus as usize, self.sample.at.as_secs_f64() + TICK);
        self.members.resize(self.members.len().max(vus), VecDeque::new());
        while self.next_arrival < now && !self.is_paused {
            let (member, work) = (&mut self.members[self.random.usize(..vus)], self.work.draw(&mut self.random));
            let start = member.back().map_or(0.0, |(_, done, _)| *done).max(self.next_arrival);
            member.push_back((self.next_arrival, start + work.as_secs_f64(), work));
            self.next_arrival += 1.0 / self.rate;
            self.sample.started += 1;
        }
        self.next_arrival = self.next_arrival.max(now);
        for member in &mut self.members {
            for (arrived, done, work) in member.drain(..member.partition_point(|(_, done, _)| *done <= now)) {
                self.recorder.time(self.times[0], ((done - arrived) * 1e9) as u64);
                self.recorder.time(self.times[1], work.as_nanos() as u64);
                (self.sample.taken, self.sample.busy) = (self.sample.taken + 1, self.sample.busy + work);
            }
        }
        self.sample.backlog = self.members.iter().map(|member| member.len() as u64).sum();
        (self.sample.at, self.sample.rate) = (Duration::from_secs_f64(now), Some(self.rate));
        (self.sample, self.recorder.take())
    }

    fn record(&mut self, seconds: u32) -> Recording {
        let mut recording = Recording::new(self.sample);
        for _ in 0..seconds * 4 {
            let (sample, interval) = self.tick();
            recording.add(sample, &interval);
        }
        recording
    }

    fn search(mut self, target: SearchTarget) -> (Search, Duration) {
        let (first, bound) =
            if target == SearchTarget::Pool { (self.sample.vus.into(), 1000.0) } else { (self.rate, 1e9) };
        let mut searcher = Searcher::new(SearchPlan { target, pool: 0, trial: ms(5000), bound }, first, Duration::ZERO);
        self.is_paused = true;
        loop {
            let (sample, interval) = self.tick();
            for wanted in searcher.advance(sample, &interval, &self) {
                match wanted {
                    Move::Pause | Move::Resume => self.is_paused = wanted == Move::Pause,
                    Move::DiscardBacklog => self.members.clear(),
                    Move::Set(Setting::Vus(vus)) => self.sample.vus = vus,
                    Move::Set(Setting::Rate(rate)) => self.rate = rate,
                    Move::Measure | Move::Record(_) => {}
                    Move::Finish(search) => return (search, sample.at),
                }
            }
        }
    }

    /// Each verdict that is given over the next `seconds`, without repeats.
    fn verdicts(&mut self, judge: &mut Judge, seconds: u32) -> Vec<&'static str> {
        let mut titles = vec![judge.verdict().title()];
        for _ in 0..seconds * 4 {
            judge.observe(self.tick().0, Some(true));
            titles.push(judge.verdict().title());
        }
        titles.dedup();
        titles
    }
}

impl Gates for Queues {
    fn read(&self, interval: &Interval, _: Duration) -> Reading {
        let [latency_ms, work] =
            self.times.map(|id| interval.distribution(id).and_then(|times| times.percentile(95.0)));
        Reading {
            latency_ms,
            samples: interval.distribution(self.times[0]).map_or(0, |times| times.count()),
            strain: latency_ms.map(|p95| p95 / self.limit_ms),
            broken: latency_ms.is_none_or(|p95| p95 >= self.limit_ms).then(|| (TrialResult::Slow, "slow".to_owned())),
            lacks_data: latency_ms.is_none(),
            handler_too_slow: work.filter(|p95| *p95 >= self.limit_ms).map(|p95| p95.to_string()),
            other_pool_behind: None,
        }
    }
}

#[test]
fn the_simulation_gives_the_known_percentiles() {
    for (vus, rate, work, expected) in
        [(12, 2000.0, Work::Fixed(ms(5)), 41.5), (15, 1000.0, Work::Exponential { mean: ms(10) }, 88.0)]
    {
        let mut queues = Queues::new(vus, rate, work, 50.0, 1);
        let p95 = queues.record(100).read(&queues).latency_ms.unwrap();
        assert!((p95 / expected - 1.0).abs() < 0.05, "{p95}");
    }
}

#[test]
fn the_verdict_follows_a_pool_that_is_too_small_and_then_grown() {
    for seed in 0..10 {
        let (mut queues, mut judge) = (Queues::new(8, 2000.0, Work::Fixed(ms(5)), 50.0, seed), Judge::default());
        assert_eq!(queues.verdicts(&mut judge, 10), ["warming up", "falling behind"]);
        std::assert_matches!(judge.verdict(), Verdict::FallingBehind { per_second: 390.0..410.0 });
        assert!(judge.trend().break_even.is_some_and(|size| (size - 10.0).abs() < 0.1));
        queues.sample.vus = 15;
        assert_eq!(queues.verdicts(&mut judge, 60), ["falling behind", "draining", "keeping up"]);
        queues.is_paused = true;
        assert_eq!(queues.verdicts(&mut judge, 20), ["keeping up", "no traffic"]);
    }
}

#[test]
fn a_verdict_does_not_outlive_its_cause() {
    let (mut queues, mut judge) = (Queues::new(8, 2000.0, Work::Fixed(ms(5)), 50.0, 1), Judge::default());
    queues.verdicts(&mut judge, 10);
    queues.sample.vus = 15;
    assert_eq!(queues.verdicts(&mut judge, 1), ["falling behind", "draining"]);

    queues.is_paused = true;
    assert_eq!(queues.verdicts(&mut judge, 30).last(), Some(&"no traffic"));
    queues.is_paused = false;
    judge.observe(queues.tick().0, None);
    assert_eq!(judge.verdict(), Verdict::WarmingUp);

    for (is_down, verdict) in [(true, Verdict::BrokerDown), (false, Verdict::WarmingUp)] {
        for _ in 0..8 {
            queues.sample.down += if is_down { ms(250) } else { Duration::ZERO };
            judge.observe(queues.tick().0, None);
        }
        assert_eq!(judge.verdict(), verdict);
    }
}

#[test]
fn matching_rates_with_a_backlog_are_stuck_and_a_busy_pool_does_not_flicker() {
    let (mut queues, mut judge) = (Queues::new(4, 500.0, Work::Fixed(ms(10)), 50.0, 1), Judge::default());
    queues.verdicts(&mut judge, 20);
    queues.rate = 400.0;
    assert_eq!(queues.verdicts(&mut judge, 20), ["falling behind", "stuck"]);

    for (vus, rate, work) in [
        (11, 2000.0, Work::Fixed(ms(5))),
        (13, 1000.0, Work::Exponential { mean: ms(10) }),
        (2, 0.5, Work::Fixed(ms(500))),
    ] {
        let verdicts = Queues::new(vus, rate, work, 50.0, 1).verdicts(&mut Judge::default(), 200);
        assert_eq!(verdicts, ["warming up", "keeping up"], "{rate}");
    }
}

#[test]
fn the_search_finds_twelve_within_a_minute() {
    for seed in 0..25 {
        let (search, time) = Queues::new(8, 2000.0, Work::Fixed(ms(5)), 50.0, seed).search(SearchTarget::Pool);
        assert_eq!(
            (search.answer, search.neighbour, search.with_spare),
            (Some(Setting::Vus(12)), Some(Setting::Vus(11)), Some(13))
        );
        assert!(time < ms(60_000), "{time:?}");
    }
}

#[test]
fn the_search_agrees_with_long_runs_for_other_loads() {
    for (first, rate, work, limit) in [
        (1, 1000.0, Work::Exponential { mean: ms(10) }, 100.0),
        (200, 300.0, Work::Uniform { min: ms(2), max: ms(8) }, 25.0),
        (4, 500.0, Work::LogNormal { p50: ms(5), p99: ms(40) }, 60.0),
        (3, 3000.0, Work::Fixed(ms(20)), 150.0),
        (9, 50.0, Work::Fixed(ms(1)), 50.0),
        (2, 40.0, Work::Fixed(ms(200)), 1000.0),
    ] {
        let (search, _) = Queues::new(first, rate, work, limit, 1).search(SearchTarget::Pool);
        let Some(Setting::Vus(answer)) = search.answer else { panic!("{search:?}") };
        let strain = |vus| {
            let mut queues = Queues::new(vus, rate, work, limit, 2);
            queues.record((200_000.0 / rate) as u32).read(&queues).strain.unwrap()
        };
        // A size within a few percent of the limit may fall either way.
        assert!(strain(answer) < 1.08 && (answer == 1 || strain(answer - 1) > 0.92), "{answer} for {work} at {rate}/s");
    }
}

#[test]
fn the_highest_rate_is_under_capacity_and_repeatable() {
    for limit in [50.0, 100.0, 1e6] {
        let answer =
            |seed| match Queues::new(4, 2000.0, Work::Fixed(ms(10)), limit, seed).search(SearchTarget::Rate).0.answer {
                Some(Setting::Rate(rate)) => rate,
                other => panic!("{other:?}"),
            };
        let mut answers: Vec<_> = (0..10).map(answer).collect();
        answers.sort_by(f64::total_cmp);
        assert!(answers[9] < 400.0 && answers[9] / answers[0] <= 1.1, "{answers:?}");
    }
}

#[test]
fn a_search_that_cannot_succeed_names_the_limit() {
    let limit = |rate, work| Queues::new(8, rate, work, 50.0, 1).search(SearchTarget::Pool).0;
    let slow_handler = limit(100.0, Work::Exponential { mean: ms(30) });
    assert!(slow_handler.answer.is_none() && slow_handler.limit.unwrap().starts_with("the handler"));
    assert!(limit(30_000.0, Work::Fixed(ms(40))).limit.unwrap().contains("--max"));
}
