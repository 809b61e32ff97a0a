//! The gates, on the recent window and on the whole run, which decides the exit code.

use perfscale_engine::model::units::{Unit, clock};
use perfscale_engine::model::{GateResult, LiveGate, Phase, Severity};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::window_name;
use crate::app::App;
use crate::widgets::text::{clipped, figure, short_name};
use crate::widgets::{Column, Grid, aside, panel};

fn name(gate: &GateResult) -> String {
    format!("{} {}", short_name(&gate.metric), gate.expr)
}

fn mark(gate: &GateResult, app: &App) -> (&'static str, Color) {
    let (theme, is_early) =
        (app.theme(), app.shown().elapsed.is_zero() && !matches!(app.shown().phase, Phase::Finished { .. }));
    match (gate.passed, gate.severity) {
        (true, _) => ("✓", theme.good),
        _ if is_early => ("-", theme.muted),
        (false, Severity::Fail) => ("✗", theme.bad),
        (false, _) => ("!", theme.warn),
    }
}

/// Those that do not hold first, so that they are never the ones left out.
fn by_urgency(app: &App) -> Vec<&LiveGate> {
    let mut gates: Vec<_> = app.shown().gates.iter().collect();
    gates.sort_by_key(|gate| gate.whole_run.passed);
    gates
}

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let (snapshot, theme) = (app.shown(), app.theme());
    let note = match snapshot.measured_from {
        from if from.is_zero() => "the whole run decides; r restarts it".to_owned(),
        from => format!("the run since {} decides", clock(from)),
    };
    let inside = panel(frame, area, "Gates", aside(note, theme), theme);
    let cell = |gate: &GateResult| {
        let actual = if matches!(gate.unit, Unit::Ms | Unit::Share) || gate.actual.is_none() {
            gate.actual_text()
        } else {
            figure(gate.actual, gate.unit)
        };
        let (mark, colour) = mark(gate, app);
        Line::from(format!("{actual} {mark}").fg(colour))
    };
    let row = |gate: &LiveGate| {
        [name(&gate.whole_run).into(), gate.recent.as_ref().map(cell).unwrap_or_default(), cell(&gate.whole_run)]
    };
    let all_fit = snapshot.gates.len() < inside.height.into();
    let rows =
        if all_fit { snapshot.gates.iter().map(row).collect() } else { by_urgency(app).into_iter().map(row).collect() };
    let window = window_name(snapshot);
    let columns = [Column::names(""), Column::figures(&window, 1), Column::figures("whole run", 0)];
    Grid { columns, rows }.draw(frame, inside, theme);
}

pub fn line(frame: &mut Buffer, area: Rect, app: &App) {
    let (gates, mut line) = (by_urgency(app), Line::from(Span::styled(" Gates", app.theme().quiet())));
    for (index, gate) in gates.iter().map(|gate| &gate.whole_run).enumerate() {
        let (mark, colour) = mark(gate, app);
        let entry = format!("  {mark} {}", name(gate)).fg(colour);
        if index > 0 && line.width() + entry.width() + 9 * usize::from(index + 1 < gates.len()) > area.width.into() {
            line.push_span(Span::styled(format!("  {} more", gates.len() - index), app.theme().quiet()));
            break;
        }
        line.push_span(entry);
    }
    clipped(line, area.width).render(area, frame);
}
