//! Two runs side by side.

mod figures;
mod judge;
mod likeness;

use std::fmt::{self, Display, Formatter};

use judge::{Finding, Row};
use perfscale_engine::model::Summary;
use perfscale_engine::model::text::counted;

pub struct Comparison<'a> {
    runs: [&'a Summary; 2],
    tolerance: f64,
    rows: Vec<Row>,
}

impl<'a> Comparison<'a> {
    /// The error is why the two say nothing about each other.
    pub fn new(old: &'a Summary, new: &'a Summary, tolerance: f64) -> Result<Self, String> {
        likeness::check([old, new])?;
        let rows =
            Some(figures::rows([old, new])).filter(|rows| !rows.is_empty()).ok_or("the old run has no figures")?;
        Ok(Self { runs: [old, new], tolerance, rows })
    }

    pub fn regressions(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.finding(self.tolerance) == Finding::Worse)
    }

    fn table(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let cells = |row: &Row| {
            let [old, new] = row.shown();
            [row.name.clone(), old, new, row.change(), row.finding(self.tolerance).to_string()]
        };
        let heading = ["", "old", "new", "change", ""].map(str::to_owned);
        let rows: Vec<_> = [heading].into_iter().chain(self.rows.iter().map(cells)).collect();
        let [first, second, third, fourth] =
            [0, 1, 2, 3].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        rows.iter().try_for_each(|[name, old, new, change, finding]| {
            let line = format!("  {name:first$}  {old:>second$}  {new:>third$}  {change:>fourth$}  {finding}");
            writeln!(f, "{}", line.trim_end())
        })
    }
}

impl Display for Comparison<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (which, Summary { meta, .. }) in likeness::named(self.runs) {
            let targets: Vec<_> = meta.targets.iter().map(ToString::to_string).collect();
            writeln!(
                f,
                "{}",
                format!("{which}: {}  {:.1}s  {}", meta.started_at, meta.duration_s, targets.join(", ")).trim_end()
            )?;
        }
        writeln!(f)?;
        self.table(f)?;
        writeln!(f)?;
        likeness::warnings(self.runs).iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        let tolerance = format!("a tolerance of {}%", (self.tolerance * 1e8).round() / 1e6);
        let worse: Vec<_> = self.regressions().collect();
        if worse.is_empty() {
            return writeln!(f, "PASSED: no regression, at {tolerance}");
        }
        writeln!(f, "FAILED: {}, at {tolerance}", counted(worse.len() as u64, "regression"))?;
        worse.iter().try_for_each(|row| {
            let [old, new] = row.shown();
            writeln!(f, "        {}: {} went from {old} to {new}", row.aspect, row.name)
        })
    }
}
