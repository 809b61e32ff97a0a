//! What has become of each flow's messages.

use perfscale_engine::model::Flow;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;

use crate::app::App;
use crate::widgets::text::count;
use crate::widgets::{Column, Grid, aside, panel};

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let theme = app.theme();
    let inside = panel(frame, area, "Ledger", aside("since the start; ? is unknown", theme), theme);
    let known = |number: Option<u64>| Line::from(number.map_or_else(|| "?".to_owned(), count));
    let unwanted = |number: Option<u64>| if number > Some(0) { known(number).fg(theme.bad) } else { known(number) };
    let row = |flow: &Flow| {
        let [handled, rejected, queued] =
            [flow.handled, flow.rejected, flow.unfinished].map(|number| known(Some(number)));
        let name = format!("{}: {}", flow.scenario, flow.subject).into();
        [
            name,
            known(flow.expected),
            handled,
            rejected,
            unwanted(Some(flow.dropped)),
            queued,
            unwanted(flow.lost),
            known(flow.foreign),
        ]
    };
    let columns = [
        Column::names("flow"),
        Column::figures("expected", 0),
        Column::figures("handled", 1),
        Column::figures("rejected", 5),
        Column::figures("dropped", 3),
        Column::figures("queued", 4),
        Column::figures("lost", 2),
        Column::figures("foreign", 6),
    ];
    Grid { columns, rows: app.shown().flows.iter().map(row).collect() }.draw(frame, inside, theme);
}
