//! What a headless run says on stderr: its events, and one updating line on a terminal or a plain line now and then.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use perfscale_engine::Remote;
use perfscale_engine::model::text::counted;
use perfscale_engine::model::units::{Unit, clock, grouped};
use perfscale_engine::model::{EventKind, Phase, Snapshot, names};

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(5);
const CLEAR_LINE: &str = "\r\x1b[K";
/// A line that wrapped could not be drawn over.
const NO_WRAP: (&str, &str) = ("\x1b[?7l", "\x1b[?7h");

pub fn show(mut run: Remote, quiet: bool) {
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread().build() else { return };
    let updates_in_place =
        !quiet && io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let (mut next_event, mut next_line) = (0, PLAIN_LINE_EVERY);
    while runtime.block_on(run.snapshots.changed()).is_ok() {
        let snapshot = run.latest();
        let mut text = String::from(if updates_in_place { CLEAR_LINE } else { "" });
        for event in snapshot.events.iter().filter(|event| event.number >= next_event) {
            if !quiet || event.kind == EventKind::Log {
                text += &format!("{}  {}\n", clock(event.at), event.text);
            }
        }
        next_event = snapshot.events.last().map_or(0, |event| event.number + 1);
        if updates_in_place && !matches!(snapshot.phase, Phase::Finished { .. }) {
            text += &format!("{}{}{}", NO_WRAP.0, line(&snapshot), NO_WRAP.1);
        } else if !quiet && snapshot.phase == Phase::Running && snapshot.elapsed >= next_line {
            next_line += PLAIN_LINE_EVERY;
            text += &(line(&snapshot) + "\n");
        }
        drop(io::stderr().write_all(text.as_bytes()));
    }
}

fn line(snapshot: &Snapshot) -> String {
    let undated = || snapshot.searching.clone().unwrap_or_else(|| format!("{:.0}%", snapshot.progress * 100.0));
    let of = snapshot.info.duration.map_or_else(undated, clock);
    let vus = counted(snapshot.pools.iter().map(|pool| u64::from(pool.vus)).sum(), "VU");
    let mut parts = vec![format!("{} / {of}", clock(snapshot.elapsed)), vus];
    let figures = [
        ("published", snapshot.total.contains_key(names::BYTES_SENT).then_some(names::PUBLISHED), Unit::PerSecond),
        ("requests", Some(names::HTTP_REQS), Unit::PerSecond),
        ("calls", Some(names::GRPC_SENT), Unit::PerSecond),
        ("sent", Some(names::WS_SENT), Unit::PerSecond),
        ("received", Some(names::RECEIVED), Unit::PerSecond),
        ("p95", snapshot.info.latency, Unit::Ms),
        ("failed", Some(names::ITERATIONS_FAILED), Unit::Share),
    ];
    match snapshot.phase {
        Phase::Starting => parts.push("starting".to_owned()),
        Phase::Running => parts.extend(figures.iter().filter_map(|(label, metric, unit)| {
            Some(format!("{label} {}", unit.format(snapshot.recent.get((*metric)?)?.headline()?)))
        })),
        _ => parts.push("stopping".to_owned()),
    }
    if snapshot.standing.pool.is_some() && snapshot.searching.is_none() {
        parts.push(format!("backlog {}  {}", grouped(snapshot.standing.backlog), snapshot.standing.verdict.title()));
    }
    parts.join("  ")
}
