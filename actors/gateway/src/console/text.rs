//! Figures and names as people read them.

use std::fmt::Write;

pub const UNKNOWN: &str = "–";
/// A row's key can have 32 KiB.
const MAX_KEY_BYTES: usize = 120;

/// As the command line spells bytes: `\xNN` for a backslash, what is not UTF-8, and what cannot be seen.
pub fn name(bytes: impl AsRef<[u8]>) -> String {
    let spelt = spell(bytes.as_ref(), |letter| letter == '\\' || is_hidden(letter));
    // A space shows only between other letters.
    let (start, inner) = (spelt.len() - spelt.trim_start_matches(' ').len(), spelt.trim_matches(' '));
    [r"\x20".repeat(start), inner.into(), r"\x20".repeat(spelt.len() - start - inner.len())].concat()
}

pub fn key(bytes: &[u8]) -> String {
    match bytes.get(..MAX_KEY_BYTES).filter(|start| start.len() < bytes.len()) {
        Some(start) => name(start) + "…",
        None => name(bytes),
    }
}

/// For a sentence that may quote names.
pub fn printable(sentence: &str) -> String {
    spell(sentence.as_bytes(), is_hidden)
}

/// With Unicode's default-ignorable code points and its other blanks, by which one name can pass for another.
fn is_hidden(letter: char) -> bool {
    letter.is_control()
        || (letter.is_whitespace() && letter != ' ')
        || matches!(u32::from(letter),
            0xAD | 0x34F | 0x61C | 0x115F..=0x1160 | 0x17B4..=0x17B5 | 0x180B..=0x180F | 0x200B..=0x200F
            | 0x202A..=0x202E | 0x2060..=0x206F | 0x2800 | 0x3164 | 0xFE00..=0xFE0F | 0xFEFF | 0xFFA0 | 0xFFF0..=0xFFFB
            | 0x1BCA0..=0x1BCA3 | 0x1D173..=0x1D17A | 0xE0000..=0xE0FFF)
}

fn spell(bytes: &[u8], is_escaped: fn(char) -> bool) -> String {
    let escape = |text: &mut String, bytes: &[u8]| bytes.iter().for_each(|byte| _ = write!(text, "\\x{byte:02X}"));
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match is_escaped(letter) {
                true => escape(&mut text, letter.encode_utf8(&mut [0; 4]).as_bytes()),
                false => text.push(letter),
            }
        }
        escape(&mut text, chunk.invalid());
    }
    text
}

pub fn count(count: u64) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// Such as `1 block` or `2 blocks`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn size(bytes: f64) -> String {
    scaled(bytes, &[(" B", 1024.0), (" KiB", 1024.0), (" MiB", 1024.0), (" GiB", 1024.0), (" TiB", 1024.0)], " PiB")
}

pub fn duration(seconds: f64) -> String {
    if seconds == 0.0 {
        return "0 s".into();
    }
    scaled(seconds * 1e6, &[(" µs", 1e3), (" ms", 1e3), (" s", 60.0), (" min", 60.0), (" h", 24.0)], " d")
}

pub fn rate(per_second: f64) -> String {
    scaled(per_second, &[("/s", 1e3), ("k/s", 1e3)], "M/s")
}

/// In the first unit in which it is less than one of the next.
fn scaled(mut value: f64, units: &[(&str, f64)], largest: &str) -> String {
    let mut units = units.iter();
    let unit = loop {
        match units.next() {
            Some((_, next)) if value >= *next => value /= next,
            Some((unit, _)) => break *unit,
            None => break largest,
        }
    };
    let number = if value < 100.0 { format!("{value:.1}") } else { format!("{value:.0}") };
    format!("{}{unit}", number.trim_end_matches(".0"))
}

pub fn percent(part: u64, whole: u64) -> u64 {
    (u128::from(part) * 100).checked_div(whole.into()).unwrap_or(0).min(100) as u64
}

pub fn date(millis: u64) -> String {
    let time = jiff::Timestamp::from_millisecond(millis.cast_signed());
    time.map_or(UNKNOWN.into(), |time| time.strftime("%Y-%m-%d %H:%M").to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_hide_nothing() {
        assert_eq!(name(b"a\\b\n\xFF\xC3\xA9"), r"a\x5Cb\x0A\xFFé");
        assert_eq!(name("txt.\u{202E}exe"), r"txt.\xE2\x80\xAEexe");
        assert_eq!(
            [" ", " a b  ", "\u{A0}", "a\u{AD}"].map(name),
            [r"\x20", r"\x20a b\x20\x20", r"\xC2\xA0", r"a\xC2\xAD"]
        );
        assert_eq!((key(&[b'k'; 120]).len(), key(&[b'k'; 121]).chars().last()), (120, Some('…')));
    }

    #[test]
    fn figures_take_the_unit_that_fits() {
        assert_eq!([0, 999, 1_234_567].map(count), ["0", "999", "1,234,567"]);
        assert_eq!([0.0, 100.0, 1536.0, 2_f64.powi(60)].map(size), ["0 B", "100 B", "1.5 KiB", "1024 PiB"]);
        assert_eq!([0.0, 0.000_25, 0.01, 90.0].map(duration), ["0 s", "250 µs", "10 ms", "1.5 min"]);
        assert_eq!([percent(1, 0), percent(u64::MAX, u64::MAX), percent(1, 3)], [0, 100, 33]);
        assert_eq!([86_400_000, i64::MAX as u64].map(date), ["1970-01-02 00:00", UNKNOWN]);
    }
}
