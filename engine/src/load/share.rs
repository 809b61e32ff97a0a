//! Which of a pool's VUs one thread runs.

/// The VUs numbered `offset + 1`, and every `stride`th after it. An offset beyond the stride gets none.
#[derive(Debug, Clone, Copy)]
pub struct Share {
    offset: u32,
    stride: u32,
}

impl Share {
    pub fn new(offset: usize, stride: usize) -> Self {
        Self { offset: offset as u32, stride: stride as u32 }
    }

    /// How many of a pool of `size` are its own.
    pub fn seats(self, size: u32) -> usize {
        if self.offset < self.stride { size.saturating_sub(self.offset).div_ceil(self.stride) as usize } else { 0 }
    }

    #[inline]
    pub fn number(self, seat: usize) -> u32 {
        self.offset + seat as u32 * self.stride + 1
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn threads_share_out_every_vu_once(size in 0..100_u32, stride in 1..9_usize) {
            let shares = (0..10).map(|offset| Share::new(offset, stride));
            let mut numbers: Vec<_> = shares.flat_map(|it| (0..it.seats(size)).map(move |seat| it.number(seat))).collect();
            numbers.sort_unstable();
            prop_assert_eq!(numbers, (1..=size).collect::<Vec<_>>());
        }
    }
}
