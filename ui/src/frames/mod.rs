//! Frames drawn from made-up snapshots. After a change to the look, `UPDATE_FRAMES=1 cargo test -p perfscale-ui`
//! rewrites the golden ones, and the diff shows what changed.

mod fixtures;
mod keys;

use std::fmt::Write;
use std::sync::Arc;

use perfscale_engine::model::{Metric, Snapshot, names};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;

use crate::app::{App, Overlay, View};
use crate::widgets::text::width;
use crate::{Look, views};

fn app(snapshot: Snapshot) -> App {
    App::new(Arc::new(snapshot), Look::exactly("terminal", false).unwrap())
}

fn showing(snapshot: Snapshot, view: View, overlay: Option<Overlay>) -> App {
    let mut app = app(snapshot);
    (app.view, app.overlay) = (view, overlay);
    app
}

fn buffer(app: &App, (columns, rows): (u16, u16)) -> Buffer {
    let mut terminal = Terminal::new(TestBackend::new(columns, rows)).unwrap();
    terminal.draw(|frame| views::draw(frame.buffer_mut(), app)).unwrap();
    terminal.backend().buffer().clone()
}

fn text(app: &App, size: (u16, u16)) -> String {
    let lines = buffer(app, size).content.chunks(size.0.into()).map(line).collect::<Vec<_>>();
    lines.join("\n")
}

/// A wide character covers the cell after it.
fn line(cells: &[ratatui::buffer::Cell]) -> String {
    let shown = cells.iter().enumerate().filter(|(index, _)| *index == 0 || width(cells[index - 1].symbol()) < 2);
    shown.map(|(_, cell)| cell.symbol()).collect::<String>().trim_end().to_owned()
}

#[test]
fn each_verdict_and_each_kind_of_run_matches_its_golden_frames() {
    let mut ascii = app(fixtures::sizing(fixtures::BEHIND));
    ascii.look.is_ascii = true;
    let others = [
        ("detail", showing(fixtures::failing(), View::Detail, None)),
        ("events", showing(fixtures::failing(), View::Events, None)),
        ("help", showing(fixtures::round_trip(), View::Overview, Some(Overlay::Help))),
        ("size-prompt", showing(fixtures::round_trip(), View::Overview, Some(Overlay::Size("12".into())))),
        ("ascii", ascii),
    ];
    let overviews = fixtures::all().into_iter().map(|(name, snapshot)| (name, app(snapshot)));
    for (name, app) in overviews.chain(others.map(|(name, app)| (name.to_owned(), app))) {
        let mut drawn = String::new();
        [(120, 36), (80, 24)].into_iter().for_each(|size| writeln!(drawn, "{}\n", text(&app, size)).unwrap());
        let path = format!("{}/golden/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("UPDATE_FRAMES").is_some() {
            std::fs::write(&path, &drawn).unwrap();
        }
        assert!(std::fs::read_to_string(&path).is_ok_and(|golden| golden == drawn), "{name} is now:\n{drawn}");
    }
}

#[test]
fn a_pool_that_calls_an_api_and_awaits_events_shows_their_rate() {
    let mut snapshot = fixtures::round_trip();
    let own = &mut snapshot.pools[0].recent;
    own.shift_remove(names::BYTES_SENT);
    own[names::PUBLISHED] = Metric::Counter { count: 0, rate: Some(0.0) };
    assert!(text(&app(snapshot), (80, 24)).contains("4 VUs  8,000/s"));
}

fn sweep(app: &App) {
    for (columns, rows) in (1..=250).flat_map(|columns| (1..=70).map(move |rows| (columns, rows))) {
        let mut frame = Buffer::empty(Rect::new(0, 0, columns, rows));
        views::draw(&mut frame, app);
        let is_blank = frame.content.iter().all(|cell| cell.symbol() == " ");
        assert!(!is_blank || columns < 5 || rows < 3, "nothing is drawn at {columns}×{rows}");
    }
}

#[test]
fn the_overview_and_the_help_fit_every_size() {
    sweep(&showing(fixtures::huge(), View::Overview, Some(Overlay::Help)));
}

#[test]
fn a_plain_run_and_the_prompt_fit_every_size() {
    sweep(&showing(fixtures::round_trip(), View::Overview, Some(Overlay::Size("1000000".into()))));
}

#[test]
fn the_detail_fits_every_size() {
    sweep(&showing(fixtures::huge(), View::Detail, None));
}

#[test]
fn the_events_fit_every_size() {
    sweep(&showing(fixtures::huge(), View::Events, None));
}

#[test]
fn billions_and_long_names_cut_no_figure_at_80_by_24() {
    let overview = text(&app(fixtures::huge()), (80, 24));
    for figure in ["2G/s", "120G total", "4.8G", "1,000,000 VUs", "100% busy", "7G × timeout"] {
        assert!(overview.contains(figure), "no {figure} in\n{overview}");
    }
    let cut_figure = |screen: &str| {
        screen
            .lines()
            .find(|line| line.as_bytes().windows(4).any(|it| it[0].is_ascii_digit() && it[1..] == *"…".as_bytes()))
            .map(str::to_owned)
    };
    let detail = text(&showing(fixtures::huge(), View::Detail, None), (80, 24));
    assert!(detail.contains("120G") && detail.contains("expected"), "{detail}");
    assert_eq!([cut_figure(&overview), cut_figure(&detail)], [None, None]);
}

#[test]
fn a_large_terminal_is_filled() {
    for (name, snapshot) in fixtures::all() {
        for view in [View::Overview, View::Detail] {
            let screen = text(&showing(snapshot.clone(), view, None), (250, 70));
            let is_framed = |line: &&str| {
                line.starts_with(['╭', '│', '╰']) && line.ends_with(['╮', '│', '╯']) && width(line) == 250
            };
            assert_eq!(screen.lines().filter(is_framed).count(), 67, "{name}:\n{screen}");
        }
    }
}

#[test]
fn ascii_and_mono_keep_their_word() {
    for view in [View::Overview, View::Detail, View::Events] {
        for (name, snapshot) in fixtures::all() {
            let mut app = showing(snapshot, view, None);
            app.look = Look::exactly("mono", true).unwrap();
            let frame = buffer(&app, (120, 36));
            assert!(
                frame
                    .content
                    .iter()
                    .all(|cell| cell.symbol().is_ascii() && cell.fg == Color::Reset && cell.bg == Color::Reset),
                "{name}"
            );
        }
    }
}

#[test]
fn a_second_without_data_is_a_gap_not_a_zero() {
    let mut snapshot = fixtures::round_trip();
    snapshot.history.iter_mut().skip(20).take(20).for_each(|point| Arc::make_mut(point).headlines.fill(None));
    let screen = text(&app(snapshot), (80, 24));
    let lowest = screen.lines().rfind(|line| line.contains('█')).unwrap();
    let gap = lowest.split('█').filter(|between| !between.is_empty()).nth(1).unwrap();
    assert!(gap.chars().count() == 22 && gap.chars().all(|cell| matches!(cell, ' ' | '┊')), "{screen}");
}
