//! A level that moves in straight lines from 0 through a list of targets.

use std::time::Duration;

#[derive(Debug, Clone, Copy)]
pub struct Stage {
    pub duration: Duration,
    pub target: f64,
}

#[derive(Debug, Clone)]
pub struct Stages(pub Vec<Stage>);

impl Stages {
    pub fn duration(&self) -> Duration {
        self.0.iter().map(|stage| stage.duration).sum()
    }

    pub fn peak(&self) -> f64 {
        self.0.iter().map(|stage| stage.target).fold(0.0, f64::max)
    }

    /// After the last stage, its target holds.
    pub fn level_at(&self, mut elapsed: Duration) -> f64 {
        let mut from = 0.0;
        for stage in &self.0 {
            if elapsed < stage.duration {
                return from + (stage.target - from) * elapsed.div_duration_f64(stage.duration);
            }
            (from, elapsed) = (stage.target, elapsed - stage.duration);
        }
        from
    }

    /// Each stage's first level, its slope and its length in seconds; then the last target, held for ever.
    fn lines(&self) -> impl Iterator<Item = (f64, f64, f64)> {
        let starts = [0.0].into_iter().chain(self.0.iter().map(|stage| stage.target));
        let lines = starts.zip(&self.0).filter(|(_, stage)| !stage.duration.is_zero()).map(|(from, stage)| {
            (from, (stage.target - from) / stage.duration.as_secs_f64(), stage.duration.as_secs_f64())
        });
        lines.chain([(self.0.last().map_or(0.0, |stage| stage.target), 0.0, f64::MAX)])
    }

    /// The area under the level: for a rate, the count.
    pub fn area_by(&self, elapsed: Duration) -> f64 {
        let (mut left, mut area) = (elapsed.as_secs_f64(), 0.0);
        for (from, slope, length) in self.lines() {
            let time = left.min(length);
            (left, area) = (left - time, area + (from + slope * time / 2.0) * time);
        }
        area
    }

    /// The inverse of [`area_by`](Self::area_by), or infinity.
    pub fn seconds_to_cover(&self, mut area: f64) -> f64 {
        let mut elapsed = 0.0;
        for (from, slope, length) in self.lines() {
            let whole = (from + slope * length / 2.0) * length;
            if area < whole {
                let reached = (from * from + 2.0 * slope * area).max(0.0).sqrt();
                return elapsed + if area > 0.0 { 2.0 * area / (from + reached) } else { 0.0 };
            }
            (area, elapsed) = (area - whole, elapsed + length);
        }
        f64::INFINITY
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn stages(list: &[(u64, u32)]) -> Stages {
        Stages(
            list.iter().map(|&(s, target)| Stage { duration: Duration::from_secs(s), target: target.into() }).collect(),
        )
    }

    #[test]
    fn ramps_holds_and_jumps() {
        let stages = stages(&[(10, 20), (10, 20), (0, 100), (10, 0)]);
        let levels = [0, 5, 15, 20, 25, 99].map(|seconds| stages.level_at(Duration::from_secs(seconds)));
        assert_eq!(levels, [0.0, 10.0, 20.0, 100.0, 50.0, 0.0]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_stage_ends_on_its_target(list in prop::collection::vec((1..100_u64, 0..1000_u32), 1..8)) {
            for (done, (_, target)) in list.iter().enumerate() {
                prop_assert_eq!(stages(&list).level_at(stages(&list[..=done]).duration()), f64::from(*target));
            }
        }
    }
}
