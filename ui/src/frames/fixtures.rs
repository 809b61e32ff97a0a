//! Snapshots of runs that never were.

use std::sync::Arc;
use std::time::Duration;

use perfscale_engine::model::units::Unit;
use perfscale_engine::model::*;

pub const BEHIND: Verdict = Verdict::FallingBehind { per_second: 400.0 };

pub fn all() -> Vec<(String, Snapshot)> {
    let draining = Verdict::Draining { left: Duration::from_secs(8) };
    use Verdict::{BrokerDown, GeneratorBound, KeepingUp, NoTraffic, OverLimit, Stuck, WarmingUp};
    let verdicts = [WarmingUp, KeepingUp, OverLimit, BEHIND, Stuck, draining, NoTraffic, BrokerDown, GeneratorBound];
    let verdicts = verdicts.map(|verdict| (verdict.title().replace(' ', "-"), sizing(verdict)));
    let kinds = [
        ("round-trip", round_trip()),
        ("producer-only", producer_only()),
        ("consumer-only", consumer_only()),
        ("api", api()),
        ("starting", starting()),
        ("search", search()),
        ("failing", failing()),
        ("finished", finished()),
        ("huge", huge()),
    ];
    verdicts.into_iter().chain(kinds.map(|(name, snapshot)| (name.to_owned(), snapshot))).collect()
}

fn counter(rate: f64) -> Metric {
    Metric::Counter { count: (rate * 60.0) as u64, rate: Some(rate) }
}

fn latency(p95: f64) -> Latency {
    let [min, p50, p90, p95, p99, max] = [0.1, 0.3, 0.8, 1.0, 1.5, 2.5].map(|factor| Some(p95 * factor));
    Latency { count: 1000, avg: p50, min, max, p50, p90, p95, p99, hdr: None }
}

fn metrics(p95: f64, published: f64, received: f64) -> Metrics {
    let failed = Metric::Rate { count: 1000, failed: 0, rate: Some(0.0) };
    let metrics = [
        (names::E2E, Metric::Histogram(latency(p95))),
        (names::PUBLISHED, counter(published)),
        (names::RECEIVED, counter(received)),
        (names::BYTES_SENT, counter(published * 30.0)),
        (names::ITERATIONS_FAILED, failed),
    ];
    metrics.into_iter().map(|(name, metric)| (name.to_owned(), metric)).collect()
}

fn gate(metric: &str, expr: &str, unit: Unit, limit: f64, [recent, whole_run]: [f64; 2]) -> LiveGate {
    let result = |actual| GateResult {
        metric: metric.to_owned(),
        expr: expr.to_owned(),
        actual: Some(actual),
        limit,
        unit,
        passed: (actual < limit) != expr.contains('>'),
        severity: Severity::Fail,
        message: None,
        implied_by: None,
    };
    LiveGate { whole_run: result(whole_run), recent: (unit != Unit::Count).then(|| result(recent)) }
}

/// `at` gives p95, the two rates, the backlog and the pools' sizes at each second.
fn history(at: impl Fn(f64) -> (f64, f64, f64, u64, Vec<u32>)) -> Vec<Arc<Point>> {
    let point = |second: u32| {
        let (p95, published, received, backlog, vus) = at(second.into());
        let changes = u32::from(at(f64::from(second) - 1.0).4 != vus);
        let headlines = metrics(p95, published, received).values().map(Metric::headline).collect();
        Arc::new(Point { at: Duration::from_secs(second.into()), headlines, vus, backlog, changes })
    };
    (1..=60).map(point).collect()
}

fn step(scenario: &str, step: &str, rate: f64, p95: Option<f64>) -> (StepSummary, StepFigures) {
    let summary = StepSummary {
        scenario: scenario.into(),
        step: step.into(),
        passed: (rate * 60.0) as u64,
        failed: 0,
        interrupted: 0,
    };
    (summary, StepFigures { rate: Some(rate), latency: p95.map(|p95| (names::E2E, latency(p95))) })
}

fn run(title: &str, p95: f64, published: f64, received: f64) -> Snapshot {
    let info = RunInfo {
        title: title.to_owned(),
        targets: vec!["nats://127.0.0.1:4222".to_owned()],
        subjects: vec!["orders.created".to_owned()],
        latency: Some(names::E2E),
        duration: Some(Duration::from_secs(300)),
        search: None,
        ..RunInfo::default()
    };
    let percentiles = [(50.0, 0.3), (75.0, 0.5), (90.0, 0.8), (95.0, 1.0), (99.0, 1.5), (99.9, 2.0), (100.0, 2.5)];
    let buckets = (0..120_i64).map(|bucket| 1_000_000 / (200 + (bucket - 45).pow(2)) as u64).collect();
    Snapshot {
        info: Arc::new(info),
        phase: Phase::Running,
        elapsed: Duration::from_mins(1),
        progress: 0.2,
        total: metrics(p95, published, received),
        recent: metrics(p95, published, received),
        window: Duration::from_secs(5),
        spread: Some(Spread {
            buckets,
            from: p95 * 0.1,
            to: p95 * 2.0,
            percentiles: percentiles.map(|(it, factor)| (it, p95 * factor)).into(),
        }),
        gates: vec![
            gate(names::E2E, "p(95)<50", Unit::Ms, 50.0, [p95, p95]),
            gate(names::FAILED, "rate<1%", Unit::Share, 0.01, [0.0; 2]),
            gate(names::RECEIVED, "count>=10000", Unit::Count, 10_000.0, [received * 60.0; 2]),
        ],
        standing: Standing { verdict: Verdict::KeepingUp, ..Standing::default() },
        ..Snapshot::default()
    }
}

pub fn round_trip() -> Snapshot {
    let base = run("roundtrip.yaml", 0.9, 8000.0, 8000.0);
    let (steps, step_figures) = [step("default", "order round trip", 4000.0, Some(0.9))].into_iter().unzip();
    Snapshot {
        pools: vec![PoolState { name: "default".into(), vus: 4, recent: base.recent.clone(), ..PoolState::default() }],
        history: history(|second| {
            if second < 30.0 { (0.5, 5000.0, 5000.0, 0, vec![2]) } else { (0.9, 8000.0, 8000.0, 0, vec![4]) }
        }),
        steps,
        step_figures,
        ..base
    }
}

fn without(mut snapshot: Snapshot, unwanted: &[&str]) -> Snapshot {
    let kept: Vec<_> = snapshot.recent.keys().map(|name| !unwanted.contains(&name.as_str())).collect();
    for point in &mut snapshot.history {
        let mut is_kept = kept.iter();
        Arc::make_mut(point).headlines.retain(|_| is_kept.next() == Some(&true));
    }
    [&mut snapshot.total, &mut snapshot.recent]
        .into_iter()
        .for_each(|metrics| metrics.retain(|name, _| !unwanted.contains(&name.as_str())));
    snapshot.gates.retain(|gate| !unwanted.contains(&gate.whole_run.metric.as_str()));
    snapshot
}

fn producer_only() -> Snapshot {
    let mut snapshot = without(round_trip(), &[names::E2E, names::RECEIVED]);
    Arc::make_mut(&mut snapshot.info).latency = None;
    (snapshot.spread, snapshot.step_figures[0].latency) = (None, None);
    snapshot
}

fn consumer_only() -> Snapshot {
    let mut snapshot = without(round_trip(), &[names::BYTES_SENT]);
    snapshot.pools[0].consumer = true;
    snapshot
}

/// The round trip, as if it were a call over HTTP.
fn api() -> Snapshot {
    let mut snapshot = without(round_trip(), &[names::BYTES_SENT, names::FAILED]);
    let renamed = [
        (names::E2E, names::HTTP_DURATION),
        (names::PUBLISHED, names::HTTP_REQS),
        (names::RECEIVED, names::ITERATIONS),
    ];
    let rename = |name: &str| renamed.iter().find(|(old, _)| *old == name).map_or(name, |(_, new)| new).to_owned();
    for metrics in [&mut snapshot.total, &mut snapshot.recent, &mut snapshot.pools[0].recent] {
        *metrics = metrics.iter().map(|(name, metric)| (rename(name), metric.clone())).collect();
    }
    snapshot.gates.iter_mut().for_each(|gate| gate.whole_run.metric = rename(&gate.whole_run.metric));
    snapshot.step_figures[0].latency = Some((names::HTTP_DURATION, latency(0.9)));
    let info = Arc::make_mut(&mut snapshot.info);
    (info.title, info.latency) = ("api.yaml".into(), Some(names::HTTP_DURATION));
    (info.targets, info.subjects) = (vec!["http://127.0.0.1:8080".into()], vec!["POST /orders".into()]);
    snapshot
}

fn starting() -> Snapshot {
    let mut snapshot = Snapshot {
        phase: Phase::Starting,
        elapsed: Duration::ZERO,
        progress: 0.0,
        history: Vec::new(),
        spread: None,
        ..round_trip()
    };
    for metric in
        snapshot.total.values_mut().chain(snapshot.recent.values_mut()).chain(snapshot.pools[0].recent.values_mut())
    {
        *metric = match metric {
            Metric::Histogram(_) => Metric::Histogram(Latency::default()),
            _ => Metric::Counter { count: 0, rate: None },
        };
    }
    snapshot
}

fn trial(vus: u32, backlog_slope: f64, latency_ms: f64, result: TrialResult) -> Trial {
    let (busy, passed) = (Some((10.0 / f64::from(vus)).min(1.0)), result == TrialResult::Ok);
    Trial {
        vus,
        rate: Some(2000.0),
        held_s: 12.0,
        backlog_slope,
        latency_ms: Some(latency_ms),
        busy,
        passed,
        result,
        ..Trial::default()
    }
}

fn event(at: u64, kind: EventKind, text: &str) -> Arc<Event> {
    Arc::new(Event { number: at, at: Duration::from_secs(at), kind, text: text.to_owned() })
}

pub fn sizing(verdict: Verdict) -> Snapshot {
    let is_behind = matches!(verdict, Verdict::FallingBehind { .. } | Verdict::Stuck | Verdict::Draining { .. });
    let (vus, p95, received, backlog) = if is_behind { (8, 2300.0, 1600.0, 4800) } else { (12, 45.0, 2000.0, 35) };
    let (base, busy) = (run("orders.yaml", p95, 2000.0, received), (10.0 / f64::from(vus)).min(1.0));
    let members = (1..=vus)
        .map(|vu| Member { vu, queue: backlog / u64::from(vus) + u64::from(vu % 3), busy, is_idle: false })
        .collect();
    let (group, work) = (Some("workers".to_owned()), Some("5ms".to_owned()));
    let consumers =
        Consumers { group, work, backlog, peak_backlog: 4800, slope: 2000.0 - received, taking: received, members };
    let pool = |name: &str, vus, busy| PoolState {
        name: name.into(),
        vus,
        busy: Some(busy),
        recent: base.recent.clone(),
        ..PoolState::default()
    };
    let (steps, step_figures) =
        [step("producers", "publish", 2000.0, None), step("consumers", "handle", received, Some(p95))]
            .into_iter()
            .unzip();
    let broken_gate = Some("pubsub_e2e_ms p(95)<40 was 45ms".to_owned());
    let history = history(|second| match second {
        _ if is_behind => (second * 38.0, 2000.0, 1600.0, (second * 80.0) as u64, vec![2, 8]),
        ..13.0 => (second * 190.0, 2000.0, 1600.0, (second * 400.0) as u64, vec![2, 8]),
        ..23.0 => (3000.0, 2000.0, 2000.0, 4800, vec![2, 10]),
        ..33.0 => ((33.0 - second) * 280.0, 2000.0, 2450.0, ((33.0 - second) * 450.0) as u64, vec![2, 14]),
        ..45.0 => (26.0, 2000.0, 2000.0, 20, vec![2, 14]),
        _ => (45.0, 2000.0, 2000.0, 35, vec![2, 12]),
    });
    let tried = [
        trial(8, 400.0, 2300.0, TrialResult::Behind),
        trial(10, 0.0, 3000.0, TrialResult::Stuck),
        trial(14, 0.0, 26.0, TrialResult::Ok),
    ];
    Snapshot {
        standing: Standing {
            verdict,
            pool: Some(1),
            vus,
            backlog,
            busy: Some(busy),
            break_even: Some(10.0),
            smallest_passed: Some(12),
            broken_gate,
            ..Standing::default()
        },
        pools: vec![
            PoolState { rate: Some(2000.0), ..pool("producers", 2, 0.03) },
            PoolState { consumer: true, consumers: Some(consumers), ..pool("consumers", vus, busy) },
        ],
        flows: vec![Flow {
            scenario: "consumers".into(),
            subject: "orders.created".into(),
            expected: Some(120_000),
            handled: 120_000 - backlog,
            unfinished: backlog,
            lost: Some(0),
            ..Flow::default()
        }],
        trial: Some(if is_behind { tried[0].clone() } else { trial(12, 0.0, 45.0, TrialResult::Ok) }),
        trials: if is_behind { Vec::new() } else { tried.into() },
        events: vec![
            event(33, EventKind::Verdict, "keeping up: 14 consumers, 71% busy."),
            event(44, EventKind::Change, "consumers: 14 -> 12 VUs"),
        ],
        history,
        steps,
        step_figures,
        ..base
    }
}

pub fn search() -> Snapshot {
    let mut snapshot = Snapshot { searching: Some("confirming 12 consumers".to_owned()), ..sizing(Verdict::KeepingUp) };
    let info = Arc::make_mut(&mut snapshot.info);
    (info.search, info.duration) = (Some(SearchTarget::Pool), None);
    snapshot
}

pub fn failing() -> Snapshot {
    let mut snapshot = sizing(Verdict::BrokerDown);
    let group = |kind, count, example: &str| FailureGroup {
        scenario: "consumers".into(),
        step: "handle".into(),
        kind,
        count,
        example: example.into(),
    };
    snapshot.failures = vec![
        group(Cause::Timeout, 7000, "timed out after two seconds"),
        group(Cause::Connect, 12, "connection refused"),
    ];
    snapshot.recent[names::ITERATIONS_FAILED] = Metric::Rate { count: 1000, failed: 125, rate: Some(0.125) };
    snapshot.steps[1].failed = 7012;
    snapshot
}

pub fn finished() -> Snapshot {
    Snapshot { phase: Phase::Finished { ended: Ended::Completed, passed: false }, progress: 1.0, ..sizing(BEHIND) }
}

/// A million times the counts, and names that are long and not Latin.
pub fn huge() -> Snapshot {
    const NAME: &str = "注文イベントの処理を担当するコンシューマーのプール и ещё очень длинное название";
    let base = run(NAME, 2300.0, 2e9, 1.6e9);
    let mut snapshot = Snapshot {
        failures: failing().failures,
        total: base.total,
        recent: base.recent,
        gates: base.gates,
        ..sizing(BEHIND)
    };
    Arc::make_mut(&mut snapshot.info).title = NAME.to_owned();
    for pool in &mut snapshot.pools {
        (pool.name, pool.vus, pool.recent) = (NAME.to_owned(), 1_000_000, snapshot.recent.clone());
        pool.consumers
            .iter_mut()
            .for_each(|it| (it.backlog, it.peak_backlog, it.slope) = (4_800_000_000, 4_800_000_000, 4e8));
    }
    snapshot
        .steps
        .iter_mut()
        .for_each(|step| (step.step, step.passed, step.failed) = (NAME.to_owned(), 120_000_000_000, 7_000_000_000));
    snapshot.flows.iter_mut().for_each(|flow| {
        (flow.scenario, flow.expected, flow.handled) = (NAME.to_owned(), Some(120_000_000_000), 115_200_000_000)
    });
    snapshot
        .failures
        .iter_mut()
        .for_each(|group| (group.step, group.count) = (NAME.to_owned(), group.count * 1_000_000));
    snapshot.trials = vec![trial(1_000_000, 4e8, 86_400_000.0, TrialResult::Behind)];
    snapshot
}
