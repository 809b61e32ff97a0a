//! What the dashboard remembers between frames, and what a key does to it.

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent};
use perfscale_engine::model::{Command, Ended, Phase, Resize, Snapshot, limits};

use crate::keys::{self, Action};
use crate::theme::Theme;
use crate::{Left, Look};

const SIGINT: u8 = 2;
/// How much of the past the charts show, in seconds.
const WINDOWS: [u64; 3] = [60, 300, 1800];
const NOTICE_LASTS: Duration = Duration::from_secs(5);

pub struct App {
    live: Arc<Snapshot>,
    frozen: Option<Arc<Snapshot>>,
    pub look: Look,
    pub view: View,
    pub overlay: Option<Overlay>,
    /// The pool that `+` and `-` resize.
    pub selected: usize,
    /// How many of the newest events are scrolled past.
    pub scroll: usize,
    window: usize,
    /// With the time under load at which it was given.
    notice: Option<(String, Duration)>,
    was_told_to_end: bool,
    was_interrupted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    Overview,
    Detail,
    Events,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Overlay {
    Help,
    /// The digits typed so far.
    Size(String),
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Send(Command),
    Save,
    Suspend,
    Leave(Left),
}

impl View {
    pub fn next(self) -> Self {
        match self {
            Self::Overview => Self::Detail,
            Self::Detail => Self::Events,
            Self::Events => Self::Overview,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Overview => "overview",
            Self::Detail => "detail",
            Self::Events => "events",
        }
    }
}

impl App {
    pub fn new(live: Arc<Snapshot>, look: Look) -> Self {
        let selected = live.pools.iter().position(|pool| pool.consumer).unwrap_or(0);
        let (frozen, overlay, scroll, window, notice, was_told_to_end, was_interrupted) = Default::default();
        Self {
            live,
            frozen,
            look,
            view: View::Overview,
            overlay,
            selected,
            scroll,
            window,
            notice,
            was_told_to_end,
            was_interrupted,
        }
    }

    /// Gives whether `snapshot` is news.
    pub fn update(&mut self, snapshot: Arc<Snapshot>) -> bool {
        let is_news = !Arc::ptr_eq(&self.live, &snapshot);
        self.live = snapshot;
        if self.has_finished() {
            (self.frozen, self.overlay) = (None, None);
        }
        is_news
    }

    pub fn live(&self) -> &Snapshot {
        &self.live
    }

    pub fn shown(&self) -> &Snapshot {
        self.frozen.as_ref().unwrap_or(&self.live)
    }

    pub fn theme(&self) -> &Theme {
        self.look.theme()
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen.is_some()
    }

    pub fn window(&self) -> Duration {
        Duration::from_secs(WINDOWS[self.window % WINDOWS.len()])
    }

    pub fn notice(&self) -> Option<&str> {
        self.notice.as_ref().filter(|(_, at)| self.live.elapsed < *at + NOTICE_LASTS).map(|(text, _)| text.as_str())
    }

    pub fn notify(&mut self, text: impl Into<String>) {
        self.notice = Some((text.into(), self.live.elapsed));
    }

    pub fn has_finished(&self) -> bool {
        matches!(self.live.phase, Phase::Finished { .. })
    }

    /// Whether the final screen stays until a key is pressed: only when the run ended by itself.
    pub fn lingers(&self) -> bool {
        !self.was_told_to_end && matches!(self.live.phase, Phase::Finished { ended: Ended::Completed, .. })
    }

    /// `perfscale find` has the load to itself.
    pub fn can_steer(&self) -> bool {
        self.live.info.search.is_none()
    }

    /// The selected pool if it is of the kind wanted, or else the first that is.
    fn pool_where(&self, is_wanted: impl Fn(usize) -> bool) -> Option<usize> {
        [self.selected]
            .into_iter()
            .chain(0..self.live.pools.len())
            .find(|pool| *pool < self.live.pools.len() && is_wanted(*pool))
    }

    pub fn producer(&self) -> Option<usize> {
        self.pool_where(|pool| !self.live.pools[pool].consumer)
    }

    pub fn group(&self) -> Option<usize> {
        self.pool_where(|pool| {
            self.live.pools[pool].consumers.as_ref().is_some_and(|consumers| consumers.group.is_some())
        })
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Effect> {
        self.notice = None;
        let action = keys::action(key);
        match (&self.overlay, action) {
            (_, Some(Action::Suspend)) => Some(Effect::Suspend),
            (_, Some(Action::Save)) if self.has_finished() => Some(Effect::Save),
            _ if self.has_finished() => Some(Effect::Leave(Left::Finished)),
            (Some(Overlay::Size(_)), action) if !matches!(action, Some(Action::Quit | Action::Interrupt)) => {
                self.type_size(key.code)
            }
            (_, action) => self.act(action?),
        }
    }

    fn type_size(&mut self, key: KeyCode) -> Option<Effect> {
        let Some(Overlay::Size(digits)) = &mut self.overlay else { return None };
        match key {
            KeyCode::Char(digit @ '0'..='9') if digits.len() < 7 => digits.push(digit),
            KeyCode::Backspace => drop(digits.pop()),
            KeyCode::Esc => self.overlay = None,
            KeyCode::Enter => {
                let size = digits.parse().ok().filter(|size| (1..=limits::VUS).contains(size));
                self.overlay = None;
                match size {
                    Some(size) => {
                        return Some(Effect::Send(Command::Resize { pool: self.selected, change: Resize::To(size) }));
                    }
                    None => self.notify("A pool has from 1 to 1,000,000 VUs"),
                }
            }
            _ => {}
        }
        None
    }

    fn act(&mut self, action: Action) -> Option<Effect> {
        let had_help = self.overlay.take() == Some(Overlay::Help);
        match action {
            Action::Move(step) if self.view == View::Events => {
                self.scroll = self.scroll.saturating_add_signed(step).min(self.shown().events.len().saturating_sub(1));
            }
            Action::Move(step) => {
                self.selected = self.selected.saturating_add_signed(step).min(self.live.pools.len().saturating_sub(1))
            }
            Action::Freeze => self.frozen = self.frozen.is_none().then(|| self.live.clone()),
            Action::NextView => (self.view, self.scroll) = (self.view.next(), 0),
            Action::NextWindow => {
                self.window += 1;
                self.notify(format!("The charts show up to {} min", self.window().as_secs() / 60));
            }
            Action::NextTheme => {
                self.look.next_theme();
                self.notify(format!("Theme: {}", self.theme().name));
            }
            Action::Help => self.overlay = (!had_help).then_some(Overlay::Help),
            Action::Close if !had_help => (self.view, self.frozen) = (View::Overview, None),
            Action::Close => {}
            Action::Save => return Some(Effect::Save),
            Action::Suspend => return Some(Effect::Suspend),
            Action::Quit | Action::Interrupt => return Some(self.end(action)),
            _ if !self.can_steer() => self.notify("The search has the load to itself"),
            Action::TypeSize => self.overlay = Some(Overlay::Size(String::new())),
            _ => return self.steer(action).map(Effect::Send),
        }
        None
    }

    fn end(&mut self, action: Action) -> Effect {
        (self.was_told_to_end, self.frozen) = (true, None);
        match action {
            Action::Interrupt if std::mem::replace(&mut self.was_interrupted, true) => Effect::Leave(Left::AtOnce),
            Action::Interrupt => Effect::Send(Command::Interrupt { signal: SIGINT }),
            _ => Effect::Send(Command::Stop),
        }
    }

    fn steer(&mut self, action: Action) -> Option<Command> {
        const NO_PRODUCERS: &str = "This test has no producers";
        let command = match action {
            Action::Resize(step) => Ok(Command::Resize { pool: self.selected, change: Resize::By(step) }),
            Action::Repace(change) => self.producer().map(|pool| Command::Repace { pool, change }).ok_or(NO_PRODUCERS),
            Action::Pause => self
                .producer()
                .map(|_| Command::Pause(!self.live.is_paused || self.live.searching.is_some()))
                .ok_or(NO_PRODUCERS),
            Action::Search => self
                .group()
                .map(|pool| Command::FindPool { pool })
                .ok_or("Only a pool with subscribe.group can be sized"),
            _ => Ok(Command::MeasureAfresh),
        };
        command.map_err(|why| self.notify(why)).ok()
    }
}
