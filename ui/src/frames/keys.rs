//! What each key does.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use perfscale_engine::model::{Command, Repace, Resize, Verdict};

use super::{app, fixtures, text};
use crate::Left;
use crate::app::{App, Effect};

fn press(app: &mut App, keys: &str) -> Vec<Effect> {
    let event = |key| match key {
        '\n' => KeyCode::Enter.into(),
        '\t' => KeyCode::Tab.into(),
        '\x1b' => KeyCode::Esc.into(),
        '\x08' => KeyCode::Backspace.into(),
        '\x03' => KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL),
        key => KeyCode::Char(key).into(),
    };
    keys.chars().filter_map(|key| app.press(event(key))).collect()
}

#[test]
fn keys_become_commands_for_the_right_pool() {
    let resize = |pool, change| Command::Resize { pool, change };
    for (keys, command) in [
        ("+", resize(1, Resize::By(1))),
        ("kk-", resize(0, Resize::By(-1))),
        ("kjj=", resize(1, Resize::By(1))),
        ("n15\x082\n", resize(1, Resize::To(12))),
        ("n5\x1bn0\n]", Command::Repace { pool: 0, change: Repace::Up }),
        ("ka", Command::FindPool { pool: 1 }),
        ("p", Command::Pause(true)),
        ("r", Command::MeasureAfresh),
        ("n1q", Command::Stop),
    ] {
        assert_eq!(press(&mut app(fixtures::sizing(Verdict::KeepingUp)), keys), [Effect::Send(command)], "{keys:?}");
    }
    assert_eq!(press(&mut app(fixtures::round_trip()), "\x03\x03")[1], Effect::Leave(Left::AtOnce));
}

#[test]
fn a_key_that_cannot_work_says_why() {
    for (snapshot, key, why) in
        [(fixtures::round_trip(), "a", "subscribe.group"), (fixtures::search(), "+", "to itself")]
    {
        let mut app = app(snapshot);
        assert!(press(&mut app, key).is_empty() && text(&app, (80, 24)).contains(why));
    }
}

#[test]
fn freezing_keeps_the_view_but_not_the_end_of_the_run() {
    let mut app = app(fixtures::sizing(fixtures::BEHIND));
    press(&mut app, " ");
    app.update(Arc::new(fixtures::sizing(Verdict::KeepingUp)));
    let screen = text(&app, (80, 24));
    assert!(screen.contains("FROZEN") && screen.contains("FALLING BEHIND"));
    app.update(Arc::new(fixtures::finished()));
    assert!(app.lingers() && text(&app, (80, 24)).contains("FAILED"));
    assert_eq!(press(&mut app, "wx"), [Effect::Save, Effect::Leave(Left::Finished)]);
}

#[test]
fn view_keys_change_only_the_view() {
    let mut app = app(fixtures::failing());
    for (keys, shown) in
        [("?", "Help"), ("\x1b\t", "Ledger"), ("\tj", "1 newer above"), ("\tz", "up to 5 min"), ("t", "Theme: dark")]
    {
        assert!(press(&mut app, keys).is_empty() && text(&app, (120, 36)).contains(shown), "{keys:?}");
    }
}
