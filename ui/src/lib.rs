//! The dashboard of perfscale. It draws snapshots and turns keys into commands; it computes no statistic.

mod app;
mod ascii;
mod dashboard;
#[cfg(test)]
mod frames;
mod keys;
mod panels;
mod terminal;
mod theme;
mod tuned;
mod views;
mod widgets;

pub use dashboard::{Dashboard, Handle, Left};
pub use terminal::restore_terminal;
pub use theme::{Look, colour_is_off};
