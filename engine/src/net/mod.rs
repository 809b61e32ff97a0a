//! Reaching a server: its URL, its TLS settings, and what to tell a user when either is wrong.

mod endpoint;
mod socket;
mod tls;

pub use endpoint::{Credentials, Endpoint, Scheme};
pub use socket::{Server, Socket};
pub use tls::{Tls, cause_of};
