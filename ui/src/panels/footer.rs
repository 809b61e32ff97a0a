//! The keys that there is room for, or what the last key did.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::app::App;
use crate::keys::{BINDINGS, Binding};
use crate::widgets::text::{clipped, width};

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let message = app
        .notice()
        .or(app.has_finished().then_some("Press any key for the summary, or w to save the sizes and rates"));
    if let Some(message) = message {
        return clipped(format!(" {message}").fg(app.theme().accent).bold().into(), area.width).render(area, frame);
    }
    let mut hints: Vec<_> = BINDINGS.iter().filter_map(|binding| Some((binding, (binding.hint)(app)?))).collect();
    let total = |hints: &[(&Binding, &str)]| {
        hints.iter().map(|(binding, hint)| width(binding.label) + width(hint) + 3).sum::<usize>()
    };
    while total(&hints) > area.width.into() {
        let weakest = (0..hints.len()).max_by_key(|index| (hints[*index].0.rank, hints.len() - index));
        hints.remove(weakest.unwrap_or(0));
    }
    let spans = |(binding, hint): &(&Binding, &str)| {
        [
            format!(" {}", binding.label).fg(app.theme().accent).bold(),
            Span::styled(format!(" {hint} "), app.theme().quiet()),
        ]
    };
    let (always, others): (Vec<_>, Vec<_>) = hints.into_iter().partition(|(binding, _)| binding.rank == 0);
    Line::from_iter(others.iter().flat_map(spans)).render(area, frame);
    Line::from_iter(always.iter().flat_map(spans)).right_aligned().render(area, frame);
}
