//! Ranges of numbers on the command line.

/// Evenly spaced decimals, kept as integers so that no error builds up.
#[derive(Clone)]
pub(crate) struct Steps {
    start: i128,
    step: i128,
    pub(crate) count: u128,
    decimals: usize,
}

impl Steps {
    /// Parses `A..B` or `A..B:STEP`, which leave B out, or either with `..=`, which includes it.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Self::try_parse(text).ok_or_else(|| {
            "write A..B, two integers with A no greater than B, or A..B:STEP with a step above 0".into()
        })
    }

    fn try_parse(text: &str) -> Option<Self> {
        let text = text.replace('_', "");
        let (start, rest) = text.split_once("..")?;
        let (has_end, rest) = rest.strip_prefix('=').map_or((false, rest), |rest| (true, rest));
        let (end, step) = rest.split_once(':').unwrap_or((rest, "1"));
        let numbers =
            [start, end, step].map(|text| text.trim().split_once('.').unwrap_or((text.trim(), "")));
        let decimals =
            numbers.iter().map(|(_, fraction)| fraction.len()).max().filter(|n| *n < 38)?;
        let [start, end, step] = numbers.map(|(whole, fraction)| {
            let digits = format!("{whole}{fraction:0<decimals$}");
            digits.parse::<i128>().ok().filter(|_| !whole.is_empty())
        });
        let start = start?;
        let end = end?;
        let step = step?;
        let is_sound = start <= end && step > 0 && (decimals == 0 || rest.contains(':'));
        let span = end.abs_diff(start).checked_add(has_end.into())?;
        is_sound.then(|| Self { start, step, count: span.div_ceil(step as u128), decimals })
    }

    pub(crate) fn nth(&self, position: u128) -> String {
        let scaled = self.start.wrapping_add_unsigned(position * self.step as u128);
        let unit = 10u128.pow(self.decimals as u32);
        let decimals = self.decimals;
        match (decimals, scaled.unsigned_abs(), if scaled < 0 { "-" } else { "" }) {
            (0, ..) => scaled.to_string(),
            (_, size, sign) => format!("{sign}{}.{:0decimals$}", size / unit, size % unit),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_exact_decimals() {
        let all = |text| {
            Steps::parse(text)
                .map(|steps| (0..steps.count).map(|n| steps.nth(n)).collect::<Vec<_>>().join(" "))
        };
        assert_eq!(all("-0.2..0.31:0.1").unwrap(), "-0.20 -0.10 0.00 0.10 0.20 0.30");
        assert_eq!(all("1_000..1007:3").unwrap(), "1000 1003 1006");
        assert_eq!(all("0..0.3:0.1").unwrap(), "0.0 0.1 0.2");
        assert_eq!(all("0..=0.5:0.25").unwrap(), "0.00 0.25 0.50");
        assert_eq!(all("1..=4:2").unwrap(), "1 3");
        for text in [
            "1.5..3",
            "3..1",
            "0..5:0",
            "0..5:-1",
            "..5",
            "0..",
            "0...5",
            "5..=4",
            "0..1e3",
            "1.-5..2:1",
        ] {
            assert!(all(text).is_err(), "{text}");
        }
        let widest = Steps::parse(&format!("{}..{}", i128::MIN, i128::MAX)).unwrap();
        assert_eq!(widest.nth(widest.count - 1), (i128::MAX - 1).to_string());
    }
}
