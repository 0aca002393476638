//! Sizes of memory, as people write them.

/// Nothing useful runs in less, and a smaller limit has most likely lost its unit.
const MIN_BYTES: u64 = 4 << 10;

/// The bytes of `64MiB`, `1.5GB`, `512M` or `1048576`. A bare letter counts in powers of 1024.
pub fn parse(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let number = lower.trim_end_matches(char::is_alphabetic);
    let unit = &lower[number.len()..];
    let power = unit.chars().next().and_then(|letter| "kmgtp".find(letter)).map(|place| place as i32 + 1);
    let factor = match (power, unit.get(1..)) {
        (None, _) if matches!(unit, "" | "b") => Some(1.0),
        (Some(power), Some("" | "i" | "ib")) => Some(1024f64.powi(power)),
        (Some(power), Some("b")) => Some(1000f64.powi(power)),
        _ => None,
    };
    match factor.zip(number.trim().parse::<f64>().ok()).map(|(factor, number)| factor * number) {
        Some(bytes) if bytes >= MIN_BYTES as f64 => Ok(bytes as u64),
        Some(_) => Err("the least is 4KiB; a number alone counts bytes".into()),
        None => Err("expected a size such as 64MiB, 1.5GB or 1048576".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn sizes_are_read_in_their_usual_spellings() {
        for (text, bytes) in [
            ("64MiB", 64 << 20),
            ("64 mib", 64 << 20),
            ("1.5GB", 1_500_000_000),
            ("2g", 2 << 30),
            ("1e6", 1_000_000),
            ("5000B", 5000),
        ] {
            assert_eq!(parse(text), Ok(bytes), "{text}");
        }
        for text in ["", "MiB", "64", "-1GB", "0", "inf", "nan", "64 bits", "1,5G", "64é"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
