//! How one task wakes another on the same thread.

use std::cell::Cell;
use std::task::{Context, Waker};

/// It wakes the last task that listened, once.
#[derive(Default)]
pub struct Bell(Cell<Option<Waker>>);

impl Bell {
    pub fn listen(&self, cx: &Context<'_>) {
        let kept = self.0.take().filter(|waker| waker.will_wake(cx.waker()));
        self.0.set(kept.or_else(|| Some(cx.waker().clone())));
    }

    #[inline]
    pub fn ring(&self) {
        if let Some(waker) = self.0.take() {
            waker.wake();
        }
    }
}
