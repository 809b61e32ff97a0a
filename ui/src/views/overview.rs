//! Numbers first, charts second.

use perfscale_engine::model::Snapshot;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{has_consumers, is_roomy, table_height, two_columns};
use crate::app::App;
use crate::panels::{charts, distribution, events, failures, gates, members, pools, steps, tiles, trials};
use crate::widgets::{Part, rows};

fn has_trials(snapshot: &Snapshot) -> bool {
    has_consumers(snapshot) || snapshot.info.search.is_some()
}

pub fn draw(frame: &mut Buffer, area: Rect, app: &App) {
    let snapshot = app.shown();
    let failures =
        Part::new(failures::brief, 2, snapshot.failures.len().min(2) as u16 + 2).only_if(!snapshot.failures.is_empty());
    if is_roomy(area) {
        let events = Part::new(events::latest, 3, 4).growing(1).only_if(failures.is_none() || area.height >= 40);
        return rows(
            frame,
            area,
            app,
            [Some(Part::new(tiles::boxed, 0, 4)), Some(Part::new(both_columns, 1, 16).growing(14)), failures, events],
        );
    }
    let tried = snapshot.trials.len() + usize::from(snapshot.trial.is_some());
    let pools = snapshot.pools.len().min(4) as u16 + 2;
    let parts = [
        Some(Part::new(tiles::compact, 0, if area.height >= 5 { 5 } else { 1 })),
        Some(Part::new(charts::compact, 4, 6).growing(1)),
        Some(Part::new(pools::compact, 1, pools)),
        Part::new(trials::draw, 5, 4)
            .up_to(table_height(tried).min(area.height / 4))
            .only_if(!snapshot.trials.is_empty()),
        failures,
        Part::new(gates::line, 3, 1).only_if(!snapshot.gates.is_empty()),
    ];
    rows(frame, area, app, parts);
}

fn both_columns(frame: &mut Buffer, area: Rect, app: &App) {
    let (snapshot, (left, right)) = (app.shown(), two_columns(area));
    let (is_sizing, is_timed, is_tall) = (has_consumers(snapshot), snapshot.info.latency.is_some(), area.height >= 40);
    let latency = Part::new(charts::latency, 0, 6).growing(5).only_if(is_timed);
    let rates = Some(Part::new(charts::rates, 2, 5).growing(3));
    let [first, second] = if charts::leads_with_rate(snapshot) { [rates, latency] } else { [latency, rates] };
    let backlog = Part::new(charts::backlog, 3, 4).growing(2).only_if(is_sizing);
    rows(frame, left, app, [first, second, backlog, Some(Part::new(charts::sizes, 1, 4))]);

    let tried = table_height(snapshot.trials.len() + 1).max(6);
    let trials = Part::new(trials::draw, 2, 5);
    let parts = [
        Some(Part::new(pools::draw, 0, table_height(snapshot.pools.len().min(8)) + u16::from(is_sizing))),
        trials.up_to(tried.min(area.height / 3)).only_if(has_trials(snapshot)),
        Part::new(if is_tall { members::draw } else { members::queues }, 4, 5).growing(2).only_if(is_sizing),
        Part::new(distribution::draw, 4, 6).growing(3).only_if(is_timed && (!is_sizing || is_tall)),
        Part::new(steps::draw, 3, 4)
            .up_to(table_height(snapshot.steps.len()).min(area.height / 4))
            .only_if(is_timed && !is_sizing),
        Part::new(steps::draw, 3, 4).growing(1).only_if(!is_timed),
        Part::new(gates::draw, 1, 4)
            .up_to(table_height(snapshot.gates.len()).min(area.height / 3))
            .only_if(!snapshot.gates.is_empty()),
    ];
    rows(frame, right, app, parts);
}
