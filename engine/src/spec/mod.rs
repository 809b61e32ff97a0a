//! Test files as trees that keep each scalar's text as written and know where it came from.
//!
//! Nothing here knows what a key means: the plan, the actions and the drivers decode their own.

mod fields;
mod files;
mod input;
mod keys;
mod node;
mod problem;
pub(crate) mod scalar;
mod sources;
mod syntax;
mod variables;
mod yaml;

pub use fields::Fields;
pub(crate) use files::read_text;
pub use files::{Files, read_summary};
pub use input::{Find, Fleet, Input, Source};
pub use keys::{Form, Key};
pub(crate) use keys::{joined, keys};
pub use node::Node;
pub(crate) use node::{Kind, Origin, Piece, Value};
pub use problem::Problem;
pub(crate) use problem::{Problems, nearest};
pub(crate) use sources::Sources;
pub use sources::read_yaml;
pub(crate) use variables::Variables;
