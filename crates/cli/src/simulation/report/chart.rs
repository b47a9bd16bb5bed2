//! The geometry of the charts. Every one is 1000 wide, and the page stretches it.

use std::collections::BTreeSet;
use std::fmt::Write;

use changeover_core::policy::show_duration;
use changeover_core::time::seconds;

const WIDTH: f64 = 1000.0;
/// Above this, lanes are drawn thin and unnamed until the reader asks for their names.
const MOST_NAMED_LANES: usize = 60;

/// A label at a percentage of the way along an axis.
pub(super) struct Mark {
    pub at: String,
    pub label: String,
}

/// Time in milliseconds, from 0 to `end`.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub end: u64,
}

pub(super) fn clock(millis: u64) -> String {
    show_duration(seconds((millis / 1000).cast_signed()))
}

impl Axis {
    /// Leaves a margin, so that the state at the end can be seen.
    pub fn past(last_change: u64) -> Axis {
        Axis { end: (last_change + last_change / 25).max(60_000) }
    }

    fn x(self, at: u64) -> f64 {
        at.min(self.end) as f64 / self.end as f64 * WIDTH
    }

    pub fn ticks(self) -> Vec<Mark> {
        const STEPS: [u64; 15] =
            [10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200, 86_400, 604_800];
        let fitting = STEPS.into_iter().map(|step| step * 1000).find(|step| self.end / step < 9);
        let step = fitting.unwrap_or(self.end / 8);
        let times = (0..=self.end / step).map(|index| index * step);
        times.map(|at| Mark { at: format!("{:.2}", self.x(at) / 10.0), label: clock(at) }).collect()
    }
}

/// A value that holds from each moment until the next.
#[derive(Clone, Default)]
pub(super) struct Steps<T>(pub Vec<(u64, T)>);

impl<T: PartialEq> Steps<T> {
    /// Returns whether that is a change.
    pub fn set(&mut self, at: u64, value: T) -> bool {
        self.0.pop_if(|(last, _)| *last == at);
        let is_change = self.0.last().is_none_or(|(_, last)| *last != value);
        if is_change {
            self.0.push((at, value));
        }
        is_change
    }
}

impl Steps<u32> {
    pub fn values(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().map(|(_, value)| *value)
    }
}

/// A line over its floor, and under a line for all that there is. A path is empty where there is none.
pub(super) struct Chart {
    pub line: String,
    pub floor: String,
    pub total: String,
    pub marks: Vec<Mark>,
}

impl Chart {
    pub fn new(axis: Axis, line: &Steps<u32>, floor: &Steps<u32>, total: &Steps<u32>) -> Chart {
        let all = || line.values().chain(floor.values()).chain(total.values());
        let (low, high) = (all().min().unwrap_or(0), all().max().unwrap_or(0));
        // The scale starts near the lowest value: from zero, 990 of 1,000 would look like no dip.
        let spread = f64::from(high - low).max(1.0);
        let (bottom, top) = (f64::from(low) - spread * 0.3, f64::from(low) + spread * 1.2);
        let y = |value: u32| (top - f64::from(value)) / (top - bottom) * 100.0;
        let path = |steps: &Steps<u32>| {
            let Some(((_, first), rest)) = steps.0.split_first() else { return String::new() };
            let mut path = format!("M0 {:.1}", y(*first));
            rest.iter().for_each(|(at, value)| _ = write!(path, "H{:.1}V{:.1}", axis.x(*at), y(*value)));
            path + "H1000"
        };
        let mut marked: Vec<u32> = Vec::new();
        for value in [low, high].into_iter().chain(floor.values()).chain(line.values().max()) {
            if marked.iter().all(|other| (y(*other) - y(value)).abs() > 14.0) {
                marked.push(value);
            }
        }
        let mark = |value: u32| Mark { at: format!("{:.1}", y(value)), label: value.to_string() };
        Chart {
            line: path(line),
            floor: path(floor),
            total: path(total),
            marks: marked.into_iter().map(mark).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    Outdated,
    /// In service since before the rollout, whatever it was launched from.
    Earlier,
    Booting,
    Current,
    /// In service, and launched during the rollout.
    Later,
    Draining,
    Standby,
    Terminating,
}

impl State {
    pub fn class(self) -> &'static str {
        match self {
            State::Outdated | State::Earlier => "old",
            State::Booting => "booting",
            State::Current | State::Later => "new",
            State::Draining | State::Standby => "draining",
            State::Terminating => "leaving",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            State::Outdated => "Serving, outdated",
            State::Earlier => "In service, from before",
            State::Booting => "Starting",
            State::Current => "Serving, up to date",
            State::Later => "In service, new",
            State::Draining => "Draining",
            State::Standby => "Standby",
            State::Terminating => "Terminating",
        }
    }
}

/// An instance's states. None is powered off, or not in the group.
pub(super) type Life = Steps<Option<State>>;

pub(super) struct Lanes {
    pub lanes: Vec<Lane>,
    pub legend: BTreeSet<State>,
    /// Counts down the side, for where there is no room for names.
    pub marks: Vec<Mark>,
}

pub(super) struct Lane {
    pub name: String,
    pub bars: Vec<Bar>,
}

pub(super) struct Bar {
    pub state: State,
    pub x: String,
    pub width: String,
    pub times: String,
}

impl Lanes {
    /// Those that were there at the start come first, in the order that they left, and then the others
    /// in the order that they came. A rollout then reads as two staircases.
    pub fn new(axis: Axis, mut lives: Vec<(String, &Life)>) -> Lanes {
        lives.sort_by_key(|(_, life)| {
            let came = life.0.iter().find(|(_, state)| state.is_some()).map(|(at, _)| *at);
            let is_leaving = |state: &Option<State>| state.is_none_or(|state| state >= State::Draining);
            let left = life.0.iter().skip(1).find(|(_, state)| is_leaving(state));
            (came, left.map_or(u64::MAX, |(at, _)| *at))
        });
        let lane = |(name, life): (String, &Life)| {
            let ends = life.0.iter().skip(1).map(|(at, _)| *at).chain([axis.end]);
            let bars = life.0.iter().zip(ends).filter_map(|((from, state), to)| {
                Some(Bar {
                    state: (*state)?,
                    x: format!("{:.1}", axis.x(*from)),
                    // A state of a few seconds must still show in a run of hours.
                    width: format!("{:.1}", (axis.x(to) - axis.x(*from)).max(1.0) + 0.1),
                    times: if to < axis.end {
                        format!("from {} for {}", clock(*from), clock(to - from))
                    } else {
                        format!("from {}", clock(*from))
                    },
                })
            });
            Lane { name, bars: bars.collect() }
        };
        let lanes: Vec<Lane> = lives.into_iter().map(lane).filter(|lane| !lane.bars.is_empty()).collect();
        let legend = lanes.iter().flat_map(|lane| &lane.bars).map(|bar| bar.state).collect();
        Lanes { marks: counts(lanes.len()), legend, lanes }
    }

    pub fn is_dense(&self) -> bool {
        self.lanes.len() > MOST_NAMED_LANES
    }
}

fn counts(lanes: usize) -> Vec<Mark> {
    let step = [10, 25, 50, 100, 250, 500].into_iter().find(|step| lanes / step <= 10).unwrap_or(2500);
    let mark = |lane: usize| Mark {
        at: format!("{:.1}", lane as f64 / lanes as f64 * 100.0),
        label: lane.to_string(),
    };
    (1..=lanes / step).map(|index| mark(index * step)).collect()
}
