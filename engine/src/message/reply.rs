//! The subjects that replies go to.
//!
//! Each ends with the stamp of its request. So a reply is matched and timed whoever sends it, with whatever payload.

use super::Stamp;

/// `inbox` is a subject, or a pattern for the subjects below one.
pub fn subject(inbox: &str, request: &Stamp) -> String {
    format!("{}.{request}", inbox.trim_end_matches(".*"))
}

/// The inbox and the request that `subject` was made from.
pub fn split(subject: &str) -> Option<(&str, Stamp)> {
    let (inbox, stamp) = subject.rsplit_once('.')?;
    Some((inbox, Stamp::decode(stamp.as_bytes())?))
}
