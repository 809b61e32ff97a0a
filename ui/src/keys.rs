//! The one table of keys, from which come their dispatch, the footer and the help.

use crossterm::event::KeyCode::{self, Char, Down, Esc, PageDown, PageUp, Tab, Up};
use crossterm::event::{KeyEvent, KeyModifiers};
use perfscale_engine::model::Repace;

use crate::app::{App, View};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Resize(i32),
    TypeSize,
    Move(isize),
    Repace(Repace),
    Search,
    Pause,
    Freeze,
    MeasureAfresh,
    Save,
    NextView,
    NextWindow,
    NextTheme,
    Help,
    Close,
    Quit,
    Interrupt,
    Suspend,
}

pub struct Binding {
    pub label: &'static str,
    /// For the footer, where the lowest `rank` is the last to give way; none if it is only in the help.
    pub hint: fn(&App) -> Option<&'static str>,
    pub rank: u8,
    pub help: &'static str,
    keys: &'static [(KeyCode, Action)],
}

macro_rules! bindings {
    ($($label:literal $rank:literal $hint:expr, $help:literal: $($key:expr => $action:expr),*;)*) => {
        pub const BINDINGS: &[Binding] = &[$(Binding { label: $label, rank: $rank, hint: $hint, help: $help, keys: &[$(($key, $action)),*] }),*];
    };
}

bindings! {
    "+/-" 1 |app| app.can_steer().then_some("size"), "One VU more or fewer in the selected pool":
        Char('+') => Action::Resize(1), Char('=') => Action::Resize(1), Char('-') => Action::Resize(-1);
    "n" 7 |app| app.can_steer().then_some("set size"), "Type a size":
        Char('n') => Action::TypeSize;
    "a" 2 |app| (app.can_steer() && app.group().is_some()).then_some("find size"), "Find the smallest pool that passes":
        Char('a') => Action::Search;
    "↑↓" 4 |app| if app.view == View::Events { Some("scroll") } else { (app.shown().pools.len() > 1).then_some("pool") },
        "Select a pool, or scroll the events (k, j)":
        Up => Action::Move(-1), Char('k') => Action::Move(-1), Down => Action::Move(1), Char('j') => Action::Move(1),
        PageUp => Action::Move(-20), PageDown => Action::Move(20);
    "[ ]" 5 |app| (app.can_steer() && app.producer().is_some()).then_some("rate"), "Producer rate down or up":
        Char('[') => Action::Repace(Repace::Down), Char(']') => Action::Repace(Repace::Up);
    "p" 6 |app| (app.can_steer() && app.producer().is_some()).then_some(if app.live().is_paused { "resume" } else { "pause" }),
        "Pause the producers, or resume them":
        Char('p') => Action::Pause;
    "r" 9 |app| app.can_steer().then_some("remeasure"), "Close the trial, and measure afresh":
        Char('r') => Action::MeasureAfresh;
    "w" 10 |_| Some("save"), "Save the sizes and rates as a file for -c":
        Char('w') => Action::Save;
    "space" 8 |app| Some(if app.is_frozen() { "unfreeze" } else { "freeze" }), "Freeze the view; the load goes on":
        Char(' ') => Action::Freeze;
    "tab" 3 |app| Some(app.view.next().title()), "Next view: overview, detail, events":
        Tab => Action::NextView;
    "z" 11 |_| Some("window"), "Next time window":
        Char('z') => Action::NextWindow;
    "t" 12 |_| Some("theme"), "Next theme":
        Char('t') => Action::NextTheme;
    "?" 0 |_| Some("help"), "This help; esc closes it":
        Char('?') => Action::Help, Esc => Action::Close;
    "q" 0 |_| Some("quit"), "Stop; again to cut work short (ctrl-c)":
        Char('q') => Action::Quit;
}

pub fn action(key: KeyEvent) -> Option<Action> {
    match (key.modifiers.contains(KeyModifiers::CONTROL), key.code) {
        (true, Char('c')) => Some(Action::Interrupt),
        (true, Char('z')) => Some(Action::Suspend),
        (true, _) => None,
        (false, code) => {
            BINDINGS.iter().flat_map(|binding| binding.keys).find(|(key, _)| *key == code).map(|(_, action)| *action)
        }
    }
}
