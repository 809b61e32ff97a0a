//! What an average hides: each step, each member, each cause of failure, each message.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{has_consumers, is_roomy, table_height};
use crate::app::App;
use crate::panels::{distribution, events, failures, ledger, members, steps};
use crate::widgets::{Part, columns, rows};

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let (snapshot, most) = (app.shown(), area.height / 4);
    let has_middle = snapshot.info.latency.is_some();
    let parts = [
        Some(Part::new(steps::draw, 0, 4).up_to(table_height(snapshot.steps.len()).min(most))),
        Part::new(middle, 3, 6).growing(3).only_if(has_middle),
        Part::new(ledger::draw, 1, 4)
            .up_to(table_height(snapshot.flows.len()).min(most))
            .only_if(!snapshot.flows.is_empty()),
        Some(Part::new(failures::draw, 2, 3).up_to((snapshot.failures.len().min(100) as u16 * 2 + 2).min(most))),
        Part::new(events::latest, 4, 4).growing(1).only_if(is_roomy(area) || !has_middle),
    ];
    rows(frame, area, app, parts);
}

fn middle(frame: &mut Buffer, area: Rect, app: &App) {
    let has_members = has_consumers(app.shown());
    let panels = [distribution::draw, members::draw];
    columns(area, 1 + usize::from(has_members)).zip(panels).for_each(|(area, draw)| draw(frame, area, app));
}
