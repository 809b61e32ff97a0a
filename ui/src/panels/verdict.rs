//! The line to read first: where the run stands, and which key to press about it.

use perfscale_engine::model::text::counted;
use perfscale_engine::model::{Phase, Snapshot, Verdict};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::app::App;
use crate::widgets::text::{clipped, width};

struct Headline {
    /// A mark and a word, so that colour never carries the meaning alone.
    badge: String,
    colour: Color,
    sentences: Vec<String>,
    /// From the fullest to the shortest.
    advice: &'static [Advice],
}

/// Keys, each with what it does.
type Advice = &'static [(&'static str, &'static str)];

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let (theme, Headline { badge, colour, sentences, advice }) = (app.theme(), headline(app));
    let mut line = Line::from(vec![" ".into(), format!(" {badge} ").fg(colour).bold().reversed()]);
    let key = |(key, does): &(&'static str, &'static str)| {
        [format!(" {key} ").fg(theme.accent).bold().reversed(), Span::raw(format!(" {does} "))]
    };
    let room = usize::from(area.width);
    let told = line.width() + sentences.iter().map(|sentence| width(sentence) + 1).sum::<usize>();
    let mut advice = advice.iter().map(|keys| Line::from_iter(keys.iter().flat_map(key)));
    let advice = advice.find(|advice| told + advice.width() < room).unwrap_or_default();
    for (index, sentence) in sentences.into_iter().enumerate() {
        if index > 0 && line.width() + width(&sentence) + 1 > room {
            break;
        }
        line.push_span(if index == 0 { format!(" {sentence}").bold() } else { format!(" {sentence}").into() });
    }
    clipped(line, area.width).render(area, frame);
    advice.right_aligned().render(area, frame);
}

const LEFT_TO_MERGE: &str = "A shard leaves its gates to `perfscale merge`.";

fn headline(app: &App) -> Headline {
    let (snapshot, theme) = (app.shown(), app.theme());
    let plain = |badge: &str, colour, sentences| Headline { badge: badge.to_owned(), colour, sentences, advice: &[] };
    match (snapshot.phase, &snapshot.search, &snapshot.searching) {
        (Phase::Starting, ..) => plain("● STARTING", theme.accent, vec!["Connecting.".to_owned()]),
        (Phase::Stopping, ..) => Headline {
            advice: &[&[("q", "stop now")]],
            ..plain("● STOPPING", theme.warn, vec!["Finishing the work under way.".to_owned()])
        },
        (Phase::Finished { passed: true, .. }, Some(search), _) if !app.can_steer() => {
            plain("✓ FOUND", theme.good, search.sentences())
        }
        (Phase::Finished { .. }, Some(search), _) if !app.can_steer() => {
            plain("✗ FAILED", theme.bad, search.sentences())
        }
        (Phase::Finished { passed: true, .. }, ..) if snapshot.info.shard.is_some() => {
            plain("● DEFERRED", theme.accent, vec![LEFT_TO_MERGE.to_owned()])
        }
        (Phase::Finished { passed: true, .. }, ..) => plain("✓ PASSED", theme.good, outcome(snapshot, true)),
        (Phase::Finished { .. }, ..) => plain("✗ FAILED", theme.bad, outcome(snapshot, false)),
        (_, _, Some(activity)) => plain("● SEARCHING", theme.accent, vec![format!("Now {activity}.")]),
        _ if snapshot.is_paused && snapshot.standing.backlog == 0 => Headline {
            advice: &[&[("p", "resume")]],
            ..plain("● PAUSED", theme.warn, vec!["The producers are waiting.".to_owned()])
        },
        _ => standing(app),
    }
}

fn standing(app: &App) -> Headline {
    let (snapshot, theme) = (app.shown(), app.theme());
    let can_grow = app.can_steer() && app.group().is_some() && snapshot.standing.idle == 0;
    let (verdict, mut sentences) = (snapshot.standing.verdict, snapshot.standing.details());
    let (mark, colour) = match verdict {
        Verdict::KeepingUp => ("✓", theme.good),
        Verdict::WarmingUp => ("●", theme.accent),
        Verdict::Draining { .. } => ("↘", theme.warn),
        Verdict::NoTraffic | Verdict::GeneratorBound => ("!", theme.warn),
        Verdict::OverLimit | Verdict::FallingBehind { .. } | Verdict::Stuck | Verdict::BrokerDown => ("✗", theme.bad),
    };
    if sentences.is_empty() && verdict == Verdict::KeepingUp {
        let judged = snapshot.gates.iter().any(|gate| gate.recent.is_some());
        let unjudged = if snapshot.info.shard.is_some() { LEFT_TO_MERGE } else { "No limits are set." };
        sentences.push(if judged { "Latency and failures are within their limits." } else { unjudged }.to_owned());
    }
    let advice: &[Advice] = match verdict {
        Verdict::OverLimit | Verdict::FallingBehind { .. } | Verdict::Stuck if can_grow => {
            if snapshot.standing.pool == Some(app.selected) {
                &[&[("+", "more consumers"), ("a", "find the size")], &[("+", "more consumers")], &[("+", "more")]]
            } else {
                &[&[("↑↓", "select its pool")], &[("↑↓", "pool")]]
            }
        }
        Verdict::KeepingUp if can_grow && snapshot.search.is_none() => {
            &[&[("a", "find the smallest")], &[("a", "find size")]]
        }
        Verdict::GeneratorBound => &[&[("[", "lower the rate")], &[("[", "slower")]],
        _ => &[],
    };
    Headline { badge: format!("{mark} {}", verdict.title().to_uppercase()), colour, sentences, advice }
}

fn outcome(snapshot: &Snapshot, passed: bool) -> Vec<String> {
    let gates = counted(snapshot.gates.len() as u64, "gate");
    vec![match snapshot.gates.iter().filter(|gate| gate.whole_run.fails_the_run()).count() {
        0 if !passed => "The summary says why.".to_owned(),
        0 if snapshot.gates.is_empty() => "No gates were set.".to_owned(),
        0 => format!("{} of {gates} held.", snapshot.gates.iter().filter(|gate| gate.whole_run.passed).count()),
        failed => format!("{failed} of {gates} failed over the whole run."),
    }]
}
