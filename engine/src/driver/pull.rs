//! A member of a group whose messages wait on the broker until a member asks for them.

use super::{Bytes, Failure, LocalBoxFuture, Message};

/// One request for messages.
#[derive(Clone, Copy)]
pub struct Fetch<'a> {
    pub most: usize,
    /// If not, it wants only what the broker has now.
    pub waits: bool,
    /// Takes each message as it comes.
    pub deliver: &'a dyn Fn(Message, Receipt),
}

#[derive(Debug, Clone)]
pub struct Receipt {
    /// Whatever the seat needs to acknowledge the message.
    pub token: Bytes,
    /// On a broker that may send a message again, a number that is the same each time.
    pub position: Option<u64>,
}

/// A member's part of the group's messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Portion {
    Some,
    /// The broker has too few partitions to give it any.
    None,
    /// The broker is dealing them out anew.
    Unsettled,
}

/// One fetch and one acknowledgement may be under way at a time.
pub trait Seat {
    /// Returns once the broker will send no more for this request, which must be within a second if none comes.
    fn fetch<'a>(&'a self, fetch: Fetch<'a>) -> LocalBoxFuture<'a, Result<(), Failure>>;

    fn acknowledge<'a>(&'a self, tokens: &'a [Bytes]) -> LocalBoxFuture<'a, Result<(), Failure>>;

    fn portion(&self) -> Portion {
        Portion::Some
    }

    /// Leaves the group, after the last acknowledgement.
    fn vacate(&self) -> LocalBoxFuture<'_, ()>;
}
