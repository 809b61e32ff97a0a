//! Lays the panels out.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::style::Style;
use ratatui::widgets::Block;

use crate::app::App;
use crate::panels::{chart, footer, header, lists, tiles};

pub fn draw(frame: &mut Frame<'_>, app: &App) {
    frame.render_widget(Block::new().style(Style::new().fg(app.theme.text).bg(app.theme.background)), frame.area());
    let rows = [Length(1), Length(4), Fill(3), Fill(1), Length(1)];
    let [top, figures, middle, bottom, keys] = Layout::vertical(rows).areas(frame.area());
    let [plot, side] = Layout::horizontal([Fill(1), Length(50.min(middle.width * 3 / 5))]).areas(middle);
    let [pools, gates] = Layout::vertical([Length(app.snapshot.pools.len() as u16 + 2), Fill(1)]).areas(side);
    let [failures, events] = Layout::horizontal([Fill(3), Fill(2)]).areas(bottom);

    header::draw(frame, top, app);
    tiles::draw(frame, figures, app);
    chart::draw(frame, plot, app);
    lists::pools(frame, pools, app);
    lists::gates(frame, gates, app);
    lists::failures(frame, failures, app);
    lists::events(frame, events, app);
    footer::draw(frame, keys, app);
}
