//! Turns series into the paths of a line chart, in a box of 1000 by 100 whose right edge is now.

use std::fmt::Write;

use super::history::PERIOD;
use super::text;

/// A young process gets a minute's width.
const LEAST_PERIODS: usize = 30;
/// A peak of so many times the usual value would flatten the rest.
const SPIKE: f64 = 10.0;

#[derive(Clone, Copy)]
pub enum Unit {
    Rate,
    Seconds,
    Bytes,
}

pub struct Chart {
    pub title: &'static str,
    /// What the top of the box stands for.
    pub top: String,
    pub span: String,
    /// For each period, the oldest first, what shows when it is pointed at.
    pub readings: Vec<String>,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub name: &'static str,
    pub latest: String,
    pub stroke: String,
    pub area: String,
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Rate => text::rate(value),
            Self::Seconds => text::duration(value),
            Self::Bytes => text::size(value) + "/s",
        }
    }

    /// A round figure that is at least `peak`, and high enough that an idle cluster looks idle.
    fn ceiling(self, peak: f64) -> f64 {
        let (least, steps): (f64, &[f64]) = match self {
            Self::Rate => (10.0, &[2.0, 2.5, 2.0]),
            Self::Seconds => (0.001, &[2.0, 2.5, 2.0]),
            Self::Bytes => (65_536.0, &[2.0]),
        };
        let mut steps = steps.iter().cycle();
        std::iter::successors(Some(least), |top| Some(top * steps.next()?)).find(|top| *top >= peak).unwrap_or(least)
    }
}

impl Chart {
    /// Each series has a value for each period, the oldest first. A missing one breaks its line.
    pub fn new(title: &'static str, unit: Unit, series: &[(&'static str, Vec<Option<f64>>)]) -> Self {
        let mut sorted = Vec::from_iter(series.iter().flat_map(|it| &it.1).flatten().copied().filter(|it| *it > 0.0));
        sorted.sort_by(f64::total_cmp);
        let (peak, usual) =
            (sorted.last().copied().unwrap_or(0.0), sorted.get(sorted.len() / 2).copied().unwrap_or(0.0));
        let (top, is_logarithmic) = (unit.ceiling(peak), peak > SPIKE * usual);
        // From a quarter of the usual value, which so stands well above the floor.
        let scaled = |value: f64| if is_logarithmic { (4.0 * value / usual).ln_1p() } else { value };
        let periods = series.iter().map(|(_, values)| values.len().saturating_sub(1)).fold(LEAST_PERIODS, usize::max);
        let line = |(name, values): &(&'static str, Vec<Option<f64>>)| {
            let place = |(index, value): (usize, &Option<f64>)| {
                let age = (values.len() - 1 - index) as f64 / periods as f64;
                value.map(|value| (1000.0 * (1.0 - age), 100.0 * (1.0 - scaled(value) / scaled(top))))
            };
            let (mut stroke, mut area) = (String::new(), String::new());
            for run in values.iter().enumerate().map(place).collect::<Vec<_>>().split(Option::is_none) {
                let (Some(Some((first, _))), Some(Some((last, _)))) = (run.first(), run.last()) else { continue };
                let points: String = run.iter().flatten().map(|(x, y)| format!(" {x:.0},{y:.1}")).collect();
                // A step of no length makes a lone point a dot.
                _ = write!(stroke, "M{points}h0");
                _ = write!(area, "M{first:.0},100{points} {last:.0},100z");
            }
            let latest = values.last().copied().flatten().map_or(text::UNKNOWN.into(), |value| unit.show(value));
            Line { name, latest, stroke, area }
        };
        let span = text::duration(PERIOD.as_secs_f64() * periods as f64);
        let reading = |age: usize| {
            let value = |(name, values): &(&str, Vec<Option<f64>>)| {
                Some(format!(", {name} {}", unit.show(values[values.len().checked_sub(age + 1)?]?)))
            };
            let values = String::from_iter(series.iter().filter_map(value));
            format!("{} ago{values}", text::duration(PERIOD.as_secs_f64() * age as f64))
        };
        let top = unit.show(top) + if is_logarithmic { ", on a logarithmic scale" } else { "" };
        Self {
            title,
            top,
            span,
            readings: (0..=periods).rev().map(reading).collect(),
            lines: series.iter().map(line).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_ends_at_the_right_edge_and_breaks_at_a_gap() {
        let chart = Chart::new("", Unit::Rate, &[("a", vec![Some(0.0), None, Some(40.0), Some(25.0)]), ("b", vec![])]);
        assert_eq!((&*chart.top, &*chart.span, &*chart.lines[0].latest), ("50/s", "1 min", "25/s"));
        assert_eq!(chart.lines[0].stroke, "M 900,100.0h0M 967,20.0 1000,50.0h0");
        assert_eq!((&*chart.lines[1].stroke, &*chart.lines[1].latest), ("", text::UNKNOWN));
        assert_eq!(chart.readings[28..], ["4 s ago", "2 s ago, a 40/s", "0 s ago, a 25/s"]);
    }

    #[test]
    fn a_spike_leaves_the_rest_readable() {
        let chart = Chart::new("", Unit::Rate, &[("a", [10.0, 10.0, 10_000.0, 20.0, 10.0].map(Some).into())]);
        assert_eq!(chart.top, "10k/s, on a logarithmic scale");
        assert_eq!(chart.lines[0].stroke, "M 867,80.6 900,80.6 933,0.0 967,73.5 1000,80.6h0");
    }
}
