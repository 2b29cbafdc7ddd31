//! Whether the runs of two builds differ by more than chance: Yuen's t-test on trimmed means, with pooled variance.

use std::f64::consts::FRAC_PI_2;

/// How often chance may take any of the tested functions beyond the noise, in one direction.
const FALSE_ALARMS: f64 = 0.01;

/// More degrees of freedom than these hardly narrow the noise.
const MOST_DEGREES: usize = 60;

/// One function's figures in the runs of one build, summed up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Sample {
    /// The mean of the runs that were kept.
    pub(super) mean: f64,
    kept: usize,
    /// The sum of squared deviations, in which a run that was left out counts as the nearest one that was kept.
    squares: f64,
}

impl Sample {
    /// Keeps every run. There must be one.
    pub(super) fn of_all(runs: &[f64]) -> Self {
        Self::new(runs, 0)
    }

    /// Leaves out the highest and the lowest fifth of the runs, rounded down. There must be one.
    pub(super) fn trimmed(runs: &[f64]) -> Self {
        Self::new(runs, runs.len() / 5)
    }

    fn new(runs: &[f64], trim: usize) -> Self {
        let mut runs = runs.to_vec();
        runs.sort_by(f64::total_cmp);
        let kept = &runs[trim..runs.len() - trim];
        let clamped = || runs.iter().map(|run| run.clamp(kept[0], kept[kept.len() - 1]));
        let centre = clamped().sum::<f64>() / runs.len() as f64;
        Self {
            mean: kept.iter().sum::<f64>() / kept.len() as f64,
            kept: kept.len(),
            squares: clamped().map(|run| (run - centre).powi(2)).sum(),
        }
    }
}

/// The test, made stricter for the number of functions that it is put to (Bonferroni's correction).
#[derive(Debug)]
pub(super) struct NoiseTest {
    /// The critical values of Student's t, from one degree of freedom up.
    critical: Vec<f64>,
}

impl NoiseTest {
    pub(super) fn new(functions: usize) -> Self {
        let chance = FALSE_ALARMS / functions.max(1) as f64;
        Self { critical: (1..=MOST_DEGREES).map(|degrees| critical_t(chance, degrees)).collect() }
    }

    /// The largest difference of the means that chance explains. One run a side does not tell.
    pub(super) fn noise(&self, [a, b]: [Sample; 2]) -> Option<f64> {
        let degrees = a.kept + b.kept - 2;
        let critical = self.critical[degrees.min(MOST_DEGREES).checked_sub(1)?];
        let variance = (a.squares + b.squares) / degrees as f64;
        Some(critical * (variance / a.kept as f64 + variance / b.kept as f64).sqrt())
    }
}

/// The value that Student's t exceeds with this `chance`.
fn critical_t(chance: f64, degrees: usize) -> f64 {
    // With t = √degrees · tan(angle), the angle's density is proportional to cos(angle)^(degrees - 1).
    let area = chance * 2.0 * cosine_power_area(0.0, degrees - 1);
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..50 {
        let middle = f64::midpoint(low, high);
        (low, high) =
            if cosine_power_area(middle, degrees - 1) > area { (middle, high) } else { (low, middle) };
    }
    (degrees as f64).sqrt() * low.tan()
}

/// The integral of cos^`power` from `angle` to a right angle.
fn cosine_power_area(angle: f64, power: usize) -> f64 {
    let ((sine, cosine), odd) = (angle.sin_cos(), power % 2);
    let first = if odd == 0 { FRAC_PI_2 - angle } else { 1.0 - sine };
    let raise = |area, n: usize| ((n - 1) as f64 * area - cosine.powi(n as i32 - 1) * sine) / n as f64;
    (odd + 2..=power).step_by(2).fold(first, raise)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_are_those_of_the_tables() {
        for (chance, degrees, expected) in
            [(0.01, 1, 31.821), (0.01, 2, 6.965), (0.001, 4, 7.173), (0.005, 9, 3.250), (0.0005, 60, 3.460)]
        {
            let found = critical_t(chance, degrees);
            assert!((found - expected).abs() < 0.001, "{degrees}: {found}");
        }
    }

    #[test]
    fn chance_takes_few_of_many_functions_beyond_the_noise() {
        let mut state = 1u64;
        let mut uniform = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 11) as f64 / (1u64 << 53) as f64
        };
        let test = NoiseTest::new(20);
        for runs in [2, 3, 5, 10] {
            let mut is_alarm = || {
                // A run can be slowed without bound, but not sped up.
                let mut side = || Sample::trimmed(&Vec::from_iter((0..runs).map(|_| 10.0 - uniform().ln())));
                let [a, b] = [side(), side()];
                b.mean - a.mean > test.noise([a, b]).unwrap()
            };
            let alarms = (0..500).filter(|_| (0..20).any(|_| is_alarm())).count();
            assert!(alarms < 20, "{alarms} of 500 with {runs} runs");
        }
    }
}
