//! Chooses how many cells of the volume to fetch for the page. The number falls when steps arrive later than the
//! quickest one did, and rises while the link keeps up.

use std::time::{Duration, Instant};

/// The fewest cells, the number to start with, and the most.
const LEAST: usize = 1 << 12;
const FIRST: usize = 1 << 14;
const MOST: usize = 1 << 20;

/// The volume may delay a step by half the time between two steps, but within these bounds.
const ALLOWED: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(500)];

/// This many steps in a row must be early, or late, before the size changes. That also lets the last change take
/// effect.
const STREAK_FOR_CHANGE: i32 = 3;

/// About this many steps come without a part after it has been subscribed to.
const STEPS_ON_THEIR_WAY: u32 = 5;

pub struct VolumeBudget {
    pub cells: usize,
    least_age: Duration,
    last_at: Option<Instant>,
    /// How many steps in a row were early. A negative number counts late ones.
    streak: i32,
    steps_to_pass_over: u32,
}

impl VolumeBudget {
    pub fn new() -> Self {
        Self { cells: FIRST, least_age: Duration::MAX, last_at: None, streak: 0, steps_to_pass_over: 0 }
    }

    /// Begins anew for other volumes. The writer's time for their block means is no delay that fewer cells would save.
    pub fn restart() -> Self {
        Self { steps_to_pass_over: STEPS_ON_THEIR_WAY, ..Self::new() }
    }

    /// Takes note of a volume with so many cells that was fetched while a step was held.
    pub fn note_held(&mut self, cells: usize, took: Duration) {
        if took < ALLOWED[0] {
            self.cells = self.cells.max(cells.min(MOST));
        }
    }

    /// Takes note of a step that arrived `age` after the simulation ended it.
    pub fn note(&mut self, age: Duration, skipped: u64, now: Instant) {
        if self.steps_to_pass_over > 0 {
            self.steps_to_pass_over -= 1;
            return;
        }
        self.least_age = self.least_age.min(age);
        let Some(last_at) = self.last_at.replace(now) else { return };
        let allowed = (now - last_at).div_f64(2.0 * (skipped as f64 + 1.0)).clamp(ALLOWED[0], ALLOWED[1]);
        self.streak = match age - self.least_age {
            delay if delay > allowed => self.streak.min(0) - 1,
            delay if delay < allowed / 3 => self.streak.max(0) + 1,
            _ => 0,
        };
        if self.streak.abs() == STREAK_FOR_CHANGE {
            self.cells = if self.streak > 0 { self.cells * 3 } else { self.cells / 2 }.clamp(LEAST, MOST);
            self.streak = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_settles_at_what_the_link_carries() {
        for (bytes_a_second, least, most) in
            [(3e5, LEAST, LEAST * 4), (2e7, 1 << 15, 1 << 17), (1e9, MOST, MOST)]
        {
            let mut budget = VolumeBudget::new();
            let mut now = Instant::now();
            for _ in 0..100 {
                let age = Duration::from_secs_f64(0.045 + 8.0 * budget.cells as f64 / bytes_a_second);
                now += age;
                budget.note(age, 20, now);
            }
            assert!((least..=most).contains(&budget.cells), "{} at {bytes_a_second}", budget.cells);
        }
    }
}
