//! How numbers are written on the page.

use crate::Estimate;

/// Stands where a figure has not been measured yet.
pub const UNMEASURED: &str = "–";
pub const YEAR_MS: f64 = 365.0 * 24.0 * 3600e3;

/// Decimal units, as download dialogs use.
pub fn bytes(count: u64) -> String {
    match count as f64 {
        count if count >= 999.5e12 => format!("{} PB", significant(count / 1e15)),
        count if count >= 999.5e9 => format!("{} TB", significant(count / 1e12)),
        count if count >= 9.95e9 => format!("{} GB", significant(count / 1e9)),
        count if count >= 999.5e6 => format!("{:.1} GB", count / 1e9),
        count if count >= 9.95e6 => format!("{:.0} MB", count / 1e6),
        count if count >= 999.5e3 => format!("{:.1} MB", count / 1e6),
        count => format!("{:.0} kB", (count / 1e3).ceil()),
    }
}

/// Like `rate`, without zeros after the point.
pub fn significant(value: f64) -> String {
    let text = rate(value);
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        text
    }
}

/// Like `rate`, for any size. A large one is rounded, and its thousands are grouped.
pub fn amount(value: f64) -> String {
    match value {
        _ if !value.is_finite() => UNMEASURED.to_owned(),
        999.5.. => {
            let unit = 10f64.powi(value.log10() as i32 - 2);
            grouped((value / unit).round() * unit)
        }
        _ if value > 0.0 && value < 0.005 => "< 0.01".to_owned(),
        _ => rate(value),
    }
}

/// A whole number, with commas between its thousands.
pub fn grouped(whole: f64) -> String {
    let mut digits = format!("{whole:.0}");
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// About three significant digits.
pub fn rate(per_second: f64) -> String {
    let decimals = if per_second >= 99.95 {
        0
    } else {
        1 + usize::from(per_second < 9.995)
    };
    format!("{per_second:.decimals$}")
}

pub fn duration(ms: f64) -> String {
    match ms {
        ms if ms < 9.95 => format!("{ms:.1} ms"),
        ms if ms < 999.5 => format!("{ms:.0} ms"),
        ms if ms < 120e3 => format!("{} s", rate(ms / 1e3)),
        ms if ms < 7200e3 => format!("{} min", rate(ms / 60e3)),
        ms if ms < YEAR_MS => format!("{} h", rate(ms / 3600e3)),
        _ => "over a year".to_owned(),
    }
}

/// A ratio of speeds, before what it is compared with. A loss is called one.
pub fn pace(ratio: f64) -> String {
    match ratio {
        ratio if ratio >= 1.05 => format!("{ratio:.1}× as fast as"),
        ratio if ratio > 0.95 => "about as fast as".to_owned(),
        ratio if ratio > 0.1 => format!("{:.0}% slower than", (1.0 - ratio) * 100.0),
        ratio => format!("at 1/{:.0} of the speed of", 1.0 / ratio),
    }
}

/// A ratio of speeds, said so that it claims no more than its interval shows.
pub struct Lead {
    pub ratio: f64,
    /// What goes before the other's name.
    pub pace: String,
    /// What goes after it.
    pub interval: String,
    /// Whether there is an interval, and it leaves out a tie.
    pub is_clear: bool,
}

impl Lead {
    /// `rounds` is the mean of the ratios of runs that took turns. `ratio` may be one of medians,
    /// so the interval is widened to hold it.
    pub fn of(ratio: f64, rounds: Option<Estimate>) -> Self {
        const TIE: f64 = 1.1;
        let Some(Estimate { low, high, .. }) = rounds else {
            return Self {
                ratio,
                pace: pace(ratio),
                interval: " (in one run)".into(),
                is_clear: false,
            };
        };
        let [low, high] = [low.min(ratio), high.max(ratio)];
        let is_clear = low > 1.0 || high < 1.0;
        let pace = match is_clear {
            true => pace(ratio),
            false if low * TIE > 1.0 && high < TIE => pace(1.0),
            false => "neither clearly faster nor slower than".into(),
        };
        let bound = |bound: f64| format!("{bound:.*}×", if bound < TIE { 2 } else { 1 });
        Self {
            ratio,
            pace,
            interval: format!(" (95%: {} to {})", bound(low), bound(high)),
            is_clear,
        }
    }
}

/// The mean ratio of speeds that were measured in turns. `None` with fewer than two rounds.
pub fn mean_ratio(rounds: impl IntoIterator<Item = (f64, f64)>) -> Option<Estimate> {
    let ratios: Vec<_> = rounds
        .into_iter()
        .filter_map(|(ours, theirs)| ratio(ours, theirs))
        .collect();
    (ratios.len() > 1).then(|| Estimate::ratio(&ratios))
}

/// `None` where a side is zero or was not measured, and so no ratio means anything.
pub fn ratio(ours: f64, theirs: f64) -> Option<f64> {
    Some(ours / theirs).filter(|ratio| ratio.is_normal())
}

pub fn time_left(seconds: f64) -> String {
    if seconds < 90.0 {
        format!("about {:.0} s left", seconds.ceil())
    } else {
        format!("about {:.0} min left", seconds / 60.0)
    }
}

/// A positive value with two significant digits and at least `decimals` places, without an exponent.
fn two_digits(value: f64, decimals: usize) -> String {
    let needed = (1.0 - value.log10().floor()) as usize;
    format!("{value:.*}", needed.max(decimals))
}

pub fn kl(nats: f64) -> String {
    match nats {
        0.0 => "0".to_owned(),
        nats if nats < 1e-6 => "< 0.000001".to_owned(),
        nats => two_digits(nats, 1),
    }
}

/// A part of a cent keeps its digits, so that only what is free reads as free.
pub fn dollars(amount: f64) -> String {
    match amount {
        0.0 => "$0".to_owned(),
        amount => format!("${}", two_digits(amount, 2)),
    }
}

/// The round number that an axis ends at, if it must hold this positive value.
pub fn axis_top(value: f64) -> f64 {
    let power = 10f64.powi(value.log10().floor() as i32);
    [1.0, 2.0, 3.0, 5.0]
        .map(|step| step * power)
        .into_iter()
        .find(|&top| top >= value)
        .unwrap_or(10.0 * power)
}

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        whole @ (0.0 | 100.0) => format!("{whole}%"),
        ..0.05 => "< 0.1%".to_owned(),
        99.95..100.0 => "> 99.9%".to_owned(),
        percent => format!("{percent:.1}%"),
    }
}

/// An interval in the same form as its figure. A run can be too short to bound a figure from above.
pub fn interval(estimate: Estimate, write: fn(f64) -> String) -> String {
    match estimate {
        Estimate { low, high, .. } if high < 1e6 => format!("{} to {}", write(low), write(high)),
        Estimate { low, .. } => format!("{} or more", write(low)),
    }
}

pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The sentences as one text, each only once.
pub fn distinct(sentences: Vec<String>) -> String {
    let firsts = sentences
        .iter()
        .enumerate()
        .filter(|(index, sentence)| !sentences[..*index].contains(sentence));
    firsts
        .map(|first| first.1.clone())
        .collect::<Vec<_>>()
        .join(" ")
}

/// The start of a text, on one line and in quotes.
pub fn excerpt(text: &str) -> String {
    let mut characters = text
        .trim()
        .chars()
        .map(|one| if one == '\n' { ' ' } else { one });
    let start: String = characters.by_ref().take(32).collect();
    format!(
        "“{start}{}”",
        if characters.next().is_some() {
            "…"
        } else {
            ""
        }
    )
}

/// As in "a, b and c".
pub fn listed(items: &[impl AsRef<str>]) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// A token's text with its white space made visible.
pub fn visible(text: &str) -> String {
    text.replace('\n', "↵").replace('\t', "⇥").replace(' ', "␣")
}

/// Such as `468 of 500 right, 93.6% (95%: 91 to 95)`.
pub fn share_right(right: usize, rows: usize) -> String {
    let crate::Estimate { value, low, high } = crate::Estimate::share(right, rows);
    let [value, low, high] = [value, low, high].map(|share| share * 100.0);
    format!("{right} of {rows} right, {value:.1}% (95%: {low:.0} to {high:.0})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_price_is_not_rounded_to_nothing() {
        assert_eq!(
            [0.0, 0.000_31, 0.012, 0.5, 1234.567].map(dollars),
            ["$0", "$0.00031", "$0.012", "$0.50", "$1234.57"]
        );
    }

    #[test]
    fn figures_keep_their_width_at_the_edges_of_a_unit() {
        assert_eq!(
            [762, 999_400, 1_355_256, 9_960_000, 352_824_413].map(bytes),
            ["1 kB", "1000 kB", "1.4 MB", "10 MB", "353 MB"]
        );
        assert_eq!(
            [0.456, 9.996, 37.54, 99.96, 1234.4].map(rate),
            ["0.46", "10.0", "37.5", "100", "1234"]
        );
        assert_eq!(
            [2.34, 46.2, 999.6].map(duration),
            ["2.3 ms", "46 ms", "1.00 s"]
        );
        assert_eq!(
            [0.0, 2e-7, 0.000_712, 0.22, 13.0].map(kl),
            ["0", "< 0.000001", "0.00071", "0.22", "13.0"]
        );
        let within = |high| {
            interval(
                Estimate {
                    value: 0.2,
                    low: 0.1,
                    high,
                },
                kl,
            )
        };
        assert_eq!(
            [0.3, f64::INFINITY].map(within),
            ["0.10 to 0.30", "0.10 or more"]
        );
    }

    #[test]
    fn an_extreme_is_never_rounded_to_nothing_or_to_all() {
        assert_eq!(
            [1.0, 0.9996, 63.0 / 64.0, 1e-4, 0.0].map(percent),
            ["100%", "> 99.9%", "98.4%", "< 0.1%", "0%"]
        );
        assert_eq!(
            [39.6e9, 44e9, 3.35e12, 21e15].map(|size| bytes(size as u64)),
            ["39.6 GB", "44 GB", "3.35 TB", "21 PB"]
        );
        assert_eq!(
            [0.0, 1e-3, 999.0, 1_615_385.0, f64::NAN].map(amount),
            ["0.00", "< 0.01", "999", "1,620,000", "–"]
        );
        assert_eq!(
            [150e3, 1e7, f64::INFINITY].map(duration),
            ["2.50 min", "2.78 h", "over a year"]
        );
        assert_eq!(
            [1.62, 1.02, 0.7, 0.001].map(pace),
            [
                "1.6× as fast as",
                "about as fast as",
                "30% slower than",
                "at 1/1000 of the speed of"
            ]
        );
        assert_eq!(
            [(1.0, 2.0), (0.0, 1.0), (1.0, 0.0), (0.0, 0.0)].map(|(a, b)| ratio(a, b)),
            [Some(0.5), None, None, None]
        );
    }
}
