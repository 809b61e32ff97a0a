//! Each consumer's queue and busy share: an average hides one that is overloaded.

use perfscale_engine::model::units::compact;
use perfscale_engine::model::{Consumers, Member, PoolState};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Bar, BarChart, Widget};

use crate::app::App;
use crate::widgets::text::{bar, count, percent};
use crate::widgets::{aside, columns, lines, panel};

/// Beside the bar: the busy share and the queue, with their gaps.
const FIGURES: usize = 15;
const SHORTEST_BAR: usize = 4;

/// The selected pool, or else the first with members.
fn shown_pool(app: &App) -> Option<(&PoolState, &Consumers)> {
    let pools = &app.shown().pools;
    pools.get(app.selected).into_iter().chain(pools).find_map(|pool| Some((pool, pool.consumers.as_ref()?)))
}

/// One bar for each member's queue, side by side.
pub fn queues(frame: &mut Buffer, area: Rect, app: &App) {
    let (theme, Some((_, Consumers { members, .. }))) = (app.theme(), shown_pool(app)) else { return };
    let longest = members.iter().map(|member| member.queue).max().unwrap_or(0);
    let note = match members.iter().filter(|member| member.is_idle).count() {
        0 => aside(format!("longest {}", count(longest)), theme),
        idle => format!("{idle} idle").fg(theme.warn).into(),
    };
    let inside = panel(frame, area, "Each member's queue", note, theme);
    let together = members.len().div_ceil(inside.width.max(1).into()).max(1);
    let each = (inside.width / members.len().max(1) as u16).clamp(1, 5);
    // A short queue is not blown up to look like a long one.
    let (top, eighths) = (longest.max(25), u64::from(inside.height) * 8);
    let bars = members.chunks(together).map(|members| {
        let queue = members.iter().map(|member| member.queue).max().unwrap_or(0);
        let label = if together == 1 { members[0].vu.to_string() } else { String::new() };
        let fits = label.len() < each.into();
        Bar::default()
            .value((queue * eighths / top).max(1))
            .text_value("")
            .label(Span::styled(if fits { label } else { String::new() }, theme.quiet()))
    });
    let gap = u16::from(each > 1);
    BarChart::vertical(bars.collect::<Vec<_>>())
        .bar_width(each - gap)
        .bar_gap(gap)
        .max(eighths)
        .bar_style(theme.backlog)
        .render(inside, frame);
}

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let theme = app.theme();
    let Some((pool, consumers)) = shown_pool(app) else { return };
    let digits = consumers.members.iter().map(|member| member.vu.to_string().len()).max().unwrap_or(1);
    let (width, height) =
        (usize::from(area.width.saturating_sub(1)), usize::from(area.height.saturating_sub(2)).max(1));
    let across = consumers.members.len().div_ceil(height).min(width / (digits + FIGURES + SHORTEST_BAR)).max(1);
    let mut shown = consumers.members.clone();
    shown.sort_by_key(|member| std::cmp::Reverse(member.queue));
    shown.truncate(across * height);
    shown.sort_by_key(|member| member.vu);
    let note = if shown.len() < pool.vus as usize {
        format!("busy, queue: the {} longest", shown.len())
    } else {
        "busy, queue".to_owned()
    };
    let inside = panel(frame, area, "Members", aside(note, theme), theme);

    let line = |member: &Member, width: u16| {
        let room = usize::from(width).saturating_sub(digits + FIGURES);
        let colour = if member.busy > 0.97 { theme.bad } else { theme.received };
        let queue = if member.queue < 1000 { member.queue.to_string() } else { compact(member.queue as f64) };
        let number = Span::styled(format!("{:>digits$} ", member.vu), theme.quiet());
        if member.is_idle {
            return Line::from(vec![number, "idle: no partition".fg(theme.warn)]);
        }
        Line::from(vec![
            number,
            format!("{:room$}", bar(member.busy, room)).fg(colour),
            format!("{:>5}", percent(Some(member.busy))).into(),
            format!("{queue:>6}").fg(theme.backlog),
        ])
    };
    let inside = Rect { width: inside.width + 3 * u16::from(inside.width > 0), ..inside };
    for (members, area) in shown.chunks(shown.len().div_ceil(across).max(1)).zip(columns(inside, across)) {
        let is_whole = usize::from(area.width) >= digits + FIGURES;
        lines(
            frame,
            Rect { width: area.width.saturating_sub(3), ..area },
            members.iter().filter(|_| is_whole).map(|member| line(member, area.width)),
        );
    }
}
