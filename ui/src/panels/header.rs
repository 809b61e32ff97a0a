//! What is being tested, and how far the run has got.

use perfscale_engine::model::units::clock;
use perfscale_engine::model::{Phase, Verdict};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{LineGauge, Widget};

use crate::app::App;
use crate::widgets::text::clipped;

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let (snapshot, theme, is_wide) = (app.shown(), app.theme(), area.width >= 110);
    let (phase, colour) = match snapshot.phase {
        _ if app.is_frozen() => ("FROZEN", theme.warn),
        Phase::Starting => ("STARTING", theme.warn),
        Phase::Running if snapshot.searching.is_some() => ("SEARCHING", theme.accent),
        Phase::Running if snapshot.is_paused => ("PAUSED", theme.warn),
        Phase::Running => ("RUNNING", theme.accent),
        Phase::Stopping => ("STOPPING", theme.warn),
        Phase::Finished { .. } => ("FINISHED", theme.text),
    };
    let is_paced = snapshot.pools.iter().any(|pool| pool.rate.is_some());
    let generator = match snapshot.is_generator_late || snapshot.standing.verdict == Verdict::GeneratorBound {
        true => "generator late   ".fg(theme.warn),
        false => Span::styled(if is_wide && is_paced { "generator ok   " } else { "" }, theme.quiet()),
    };
    let of = snapshot.info.duration.map(|duration| format!(" / {}", clock(duration))).unwrap_or_default();
    let state =
        Line::from(vec![generator, phase.fg(colour).bold(), format!("  {}{of} ", clock(snapshot.elapsed)).into()]);

    let gauge = if is_wide && snapshot.info.search.is_none() { area.width / 9 } else { 0 };
    let width = (state.width() as u16 + gauge).min(area.width);
    let right = Rect { x: area.right() - width, width: width.saturating_sub(gauge.min(1)), ..area };
    let bar = LineGauge::default().label(state).filled_symbol("━").filled_style(colour).unfilled_style(theme.border);
    bar.ratio(snapshot.progress.clamp(0.0, 1.0)).render(right, frame);

    let shard = snapshot.info.shard.map(|shard| format!("  shard {shard}")).unwrap_or_default();
    let targets = format!("{shard}  {}  {}", snapshot.info.targets.join(", "), snapshot.info.subjects.join(", "));
    let what = [
        " perfscale  ".fg(theme.accent).bold(),
        snapshot.info.title.as_str().into(),
        Span::styled(targets, theme.quiet()),
    ];
    let left = Rect { width: (area.width - width).saturating_sub(2), ..area };
    clipped(Line::from_iter(what), left.width).render(left, frame);
}
