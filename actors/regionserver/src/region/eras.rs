//! Which read points a region can still serve.
//!
//! Each flush or compaction that may change what a read sees ends an *era*, and all the read points of one era see the
//! same files. The current era can always be read. An earlier one is kept, with its files, while a pin holds it or its
//! grace period lasts. So pins cost nothing but a count, however many there are.
//!
//! | An era is | While                                  | A pin on it | Then it is                                   |
//! |-----------|----------------------------------------|-------------|----------------------------------------------|
//! | current   | no later one has begun                 | succeeds    | held, in grace or expired                    |
//! | held      | it has ended, and has `holders`        | succeeds    | in grace, once its last pin is dropped       |
//! | in grace  | it has none, and `kept_until` is ahead | succeeds    | held again, or expired                       |
//! | expired   | it is in no list                       | is refused  | gone, with the files that no other era sees  |
//!
//! # A server dies under a scan
//!
//! 1. A scan pins the read point 10. A compaction at 20 replaces the files `a` and `b` with `c`, and drops a version
//!    that the scan has yet to return. The era `..20` is held, so `a` and `b` stay, seen only by read points before 20.
//! 2. The compaction's manifest lists that era with a time to keep it, since a count of pins would mean nothing to
//!    another process.
//! 3. The server dies. The next one cannot know what was pinned after that manifest, so it puts every era in grace.
//! 4. The client opens a scanner at 10 there. The era is held again, and the scan reads on in `a` and `b`.
//! 5. Had it come after the grace period, it would have got `SnapshotExpired`, and never the rows of `c`.

use std::ops::Range;
use std::time::Instant;

use crate::clock::Sequence;

#[derive(Clone, Debug, PartialEq)]
pub struct Era {
    pub points: Range<Sequence>,
    pub holders: usize,
    pub kept_until: Instant,
}

/// What a pin holds.
#[derive(Clone, Copy)]
pub enum Reach {
    Point(Sequence),
    /// That point and every later one.
    Onward(Sequence),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Eras {
    /// In order.
    past: Vec<Era>,
    current: Era,
    /// Those of the current era's holders who will hold the next one too.
    onward_holders: usize,
    /// No era is given up before this, not even one that has yet to begin.
    all_kept_until: Instant,
}

impl Era {
    fn is_wanted(&self, now: Instant) -> bool {
        self.holders > 0 || now < self.kept_until
    }

    fn overlaps(&self, points: &Range<Sequence>) -> bool {
        self.points.start < points.end && points.start < self.points.end
    }
}

impl Reach {
    pub fn first(self) -> Sequence {
        self.points().start
    }

    fn points(self) -> Range<Sequence> {
        match self {
            Self::Point(point) => point..point.next(),
            Self::Onward(point) => point..Sequence::NEVER,
        }
    }
}

impl Eras {
    pub fn starting_at(start: Sequence, now: Instant) -> Self {
        let current = Era { points: start..Sequence::NEVER, holders: 0, kept_until: now };
        Self { past: Vec::new(), current, onward_holders: 0, all_kept_until: now }
    }

    /// As a manifest has them. None has a holder.
    pub fn restored(past: Vec<Era>, current: Era, all_kept_until: Instant) -> Self {
        Self { past, current, onward_holders: 0, all_kept_until }
    }

    pub fn past(&self) -> &[Era] {
        &self.past
    }

    pub fn current(&self) -> &Era {
        &self.current
    }

    /// The pins that will hold the eras yet to begin, and until when those are kept anyway.
    pub fn future(&self) -> (usize, Instant) {
        (self.onward_holders, self.all_kept_until)
    }

    /// Every read point from here on can be served.
    pub fn horizon(&self) -> Sequence {
        let extend = |horizon, era: &Era| if era.points.end == horizon { era.points.start } else { horizon };
        self.past.iter().rfold(self.current.points.start, extend)
    }

    /// False if the history is gone. An onward hold starts in the current era.
    pub fn hold(&mut self, reach: Reach) -> bool {
        self.onward_holders += usize::from(matches!(reach, Reach::Onward(_)));
        let is_held = self.reached(reach).map(|era| era.holders += 1).count() > 0;
        self.check_invariants();
        is_held
    }

    /// What was held stays until `keep_until`. Says whether that takes in an era that has ended.
    pub fn release(&mut self, reach: Reach, keep_until: Instant) -> bool {
        for era in self.reached(reach) {
            era.holders -= 1;
            era.kept_until = era.kept_until.max(keep_until);
        }
        if let Reach::Onward(_) = reach {
            self.onward_holders -= 1;
            self.keep_all_until(keep_until);
        }
        self.check_invariants();
        reach.first() < self.current.points.start
    }

    pub fn keep_all_until(&mut self, until: Instant) {
        self.all_kept_until = self.all_kept_until.max(until);
        self.all_mut().for_each(|era| era.kept_until = era.kept_until.max(until));
    }

    /// Ends the current era just before `start`.
    pub fn begin(&mut self, start: Sequence) {
        let next =
            Era { points: start..Sequence::NEVER, holders: self.onward_holders, kept_until: self.all_kept_until };
        let ended = std::mem::replace(&mut self.current, next);
        self.past.push(Era { points: ended.points.start..start, ..ended });
        self.check_invariants();
    }

    /// Gives up the past eras that nobody wants.
    pub fn expire(&mut self, now: Instant) {
        self.past.retain(|era| era.is_wanted(now));
        self.check_invariants();
    }

    /// When [`Self::expire`] next has something to do, unless a pin is released before.
    pub fn next_expiry(&self) -> Option<Instant> {
        self.past.iter().filter(|era| era.holders == 0).map(|era| era.kept_until).min()
    }

    /// Whether one of these read points can be served.
    pub fn serve_any(&self, points: &Range<Sequence>) -> bool {
        self.all().any(|era| era.overlaps(points))
    }

    /// Whether a read point from `first` on would be kept if the current era ended now.
    pub fn wanted_since(&self, first: Sequence, now: Instant) -> bool {
        self.all().any(|era| first < era.points.end && era.is_wanted(now))
    }

    /// The eras of a merged region: what both parts can serve, for as long as either wants it. Neither has a holder.
    pub fn common(&self, other: &Self) -> Self {
        let both = |ours: &Era, theirs: &Era| Era {
            points: ours.points.start.max(theirs.points.start)..ours.points.end.min(theirs.points.end),
            holders: 0,
            kept_until: ours.kept_until.max(theirs.kept_until),
        };
        let pairs = self.all().flat_map(|ours| other.all().map(move |theirs| both(ours, theirs)));
        Self {
            past: pairs.filter(|era| !era.points.is_empty() && era.points.end < Sequence::NEVER).collect(),
            current: both(&self.current, &other.current),
            onward_holders: 0,
            all_kept_until: self.all_kept_until.max(other.all_kept_until),
        }
    }

    /// In a debug build. It takes a step for each era, as does each change.
    fn check_invariants(&self) {
        debug_assert_eq!(self.current.points.end, Sequence::NEVER, "the current era has ended");
        debug_assert!(self.all().flat_map(|era| [era.points.start, era.points.end]).is_sorted(), "overlap: {self:?}");
        debug_assert!(self.onward_holders <= self.current.holders, "an onward pin misses the current era: {self:?}");
    }

    fn all(&self) -> impl Iterator<Item = &Era> {
        self.past.iter().chain([&self.current])
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Era> {
        self.past.iter_mut().chain([&mut self.current])
    }

    fn reached(&mut self, reach: Reach) -> impl Iterator<Item = &mut Era> {
        self.all_mut().filter(move |era| era.overlaps(&reach.points()))
    }
}
