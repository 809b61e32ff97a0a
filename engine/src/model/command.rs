//! What a front end can ask of a run in progress.

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    /// Changes the size of the pool at this index of [`Snapshot::pools`](super::Snapshot::pools).
    /// From then on the pool ignores its `stages`.
    Resize { pool: usize, change: Resize },
    /// Changes a pool's rate. A pool that had none is paced from then on.
    Repace { pool: usize, change: Repace },
    /// Pauses the producers, or resumes them. No burst makes up for the pause.
    Pause(bool),
    /// Closes the trial, and leaves everything so far out of the metrics and gates.
    MeasureAfresh,
    /// Searches for the smallest size of this consumer pool that passes, and leaves it at that size.
    /// Any other change to the load calls the search off.
    FindPool { pool: usize },
    /// Ends the load gracefully. A second one cuts short whatever is still under way.
    Stop,
    /// As `Stop`, but the summary is marked incomplete.
    Interrupt { signal: u8 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resize {
    By(i32),
    To(u32),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Repace {
    /// To the next round rate.
    Up,
    Down,
    /// Iterations a second.
    To(f64),
}

impl Repace {
    const LOWEST: f64 = 0.01;

    pub fn apply(self, rate: f64) -> f64 {
        const STEPS: [u8; 13] = [10, 12, 15, 18, 20, 25, 30, 35, 40, 50, 60, 70, 80];
        let round_rates = (-3..9).flat_map(|power| STEPS.map(|step| format!("{step}e{power}").parse::<f64>()));
        let mut round_rates = round_rates.flatten();
        let wanted = match self {
            Self::Up => round_rates.find(|round| *round > rate * 1.001),
            Self::Down => round_rates.rfind(|round| *round < rate / 1.001),
            Self::To(wanted) => Some(wanted).filter(|wanted| wanted.is_finite()),
        };
        wanted.unwrap_or(rate).clamp(Self::LOWEST, super::limits::RATE)
    }
}

impl Resize {
    /// The size that a pool of `size` VUs becomes. A pool keeps at least one VU.
    pub fn apply(self, size: u32) -> u32 {
        let wanted = match self {
            Self::By(step) => size.saturating_add_signed(step),
            Self::To(size) => size,
        };
        wanted.clamp(size.min(1), super::limits::VUS)
    }
}
