//! Spans of time, sizes and CPU shares, as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};

/// Milliseconds. A bare number that a person wrote is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub u64);

/// Bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Size(pub u64);

/// Thousandths of a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cpus(pub u64);

const SPAN_UNITS: [(&str, u64); 5] = [
    ("d", 86_400_000),
    ("h", 3_600_000),
    ("m", 60_000),
    ("s", 1000),
    ("ms", 1),
];
const SIZE_UNITS: [(&str, u64); 5] = [
    ("TiB", 1 << 40),
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
    ("B", 1),
];

/// Multiplies a decimal such as `1.5` by `unit`, without the rounding of a float.
fn scale(number: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(u32::try_from(fraction.len()).ok()?)?;
    let value = digits.checked_mul(unit.into())? / divisor;
    // SQLite and the engines count in signed integers.
    u64::try_from(value)
        .ok()
        .filter(|&value| i64::try_from(value).is_ok())
}

fn split_number(text: &str) -> (&str, &str) {
    let (number, rest) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    (number, rest.trim_start())
}

impl Span {
    pub fn of(duration: Duration) -> Self {
        Self(u64::try_from(duration.as_millis()).unwrap_or(u64::MAX))
    }

    fn parse(text: &str) -> Option<u64> {
        if let (number, "") = split_number(text) {
            return scale(number, 1000);
        }
        let mut rest = text;
        let mut total = 0u64;
        while !rest.is_empty() {
            let (number, after) = split_number(rest);
            let (unit, after) = after.split_at(
                after
                    .find(|c: char| !c.is_ascii_alphabetic())
                    .unwrap_or(after.len()),
            );
            let unit = match unit.to_ascii_lowercase().as_str() {
                "ms" => 1,
                "s" | "sec" | "secs" | "second" | "seconds" => 1000,
                "m" | "min" | "mins" | "minute" | "minutes" => 60_000,
                "h" | "hour" | "hours" => 3_600_000,
                "d" | "day" | "days" => 86_400_000,
                _ => return None,
            };
            total = total.checked_add(scale(number, unit)?)?;
            rest = after.trim_start();
        }
        i64::try_from(total).is_ok().then_some(total)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text.trim()).filter(|&ms| ms > 0).map(Self).ok_or_else(|| {
            format!("`{text}` is not a length of time above zero; write seconds, or a span such as 90s, 2m or 1h30m")
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, unit) = SPAN_UNITS
            .into_iter()
            .find(|(_, unit)| self.0.is_multiple_of(*unit))
            .unwrap_or(("ms", 1));
        write!(f, "{}{name}", self.0 / unit)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split_number(text.trim());
        let unit = match unit.to_ascii_lowercase().as_str() {
            "" | "b" => Some(1),
            "k" | "ki" | "kib" => Some(1 << 10),
            "m" | "mi" | "mib" => Some(1 << 20),
            "g" | "gi" | "gib" => Some(1 << 30),
            "t" | "ti" | "tib" => Some(1 << 40),
            "kb" => Some(1000),
            "mb" => Some(1_000_000),
            "gb" => Some(1_000_000_000),
            "tb" => Some(1_000_000_000_000),
            _ => None,
        };
        unit.and_then(|unit| scale(number, unit))
            .filter(|&bytes| bytes > 0)
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a size above zero; write bytes, or a size such as 512MiB or 2GiB"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, unit) = SIZE_UNITS
            .into_iter()
            .find(|(_, unit)| self.0 >= *unit)
            .unwrap_or(("B", 1));
        match self.0 % unit {
            0 => write!(f, "{} {name}", self.0 / unit),
            rest => write!(f, "{}.{} {name}", self.0 / unit, rest * 10 / unit),
        }
    }
}

impl FromStr for Cpus {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The kernel takes no quota under a hundredth of its period.
        scale(text.trim(), 1000)
            .filter(|share| (10..=1_000_000).contains(share))
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a number of CPUs from 0.01 to 1000"))
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0 as f64 / 1000.0)
    }
}

impl Serialize for Span {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl Serialize for Cpus {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_f64(self.0 as f64 / 1000.0)
    }
}

/// Reads a quantity that a file may give with or without quotes.
struct NumberOrText;

impl de::Visitor<'_> for NumberOrText {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number, or a number and its unit in quotes")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

/// Each is read from a number or a text, and written as the given JSON type.
macro_rules! deserialize_quantity {
    ($($name:ident => $written:literal),+) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_any(NumberOrText)?.parse().map_err(de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                if generator.contract().is_serialize() {
                    return schemars::json_schema!({ "type": $written });
                }
                schemars::json_schema!({ "type": ["string", "number"] })
            }
        }
    )+};
}

deserialize_quantity!(Span => "string", Size => "integer", Cpus => "number");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_as_people_write_them() {
        for (text, ms) in [
            ("90", 90_000),
            ("0.5", 500),
            ("2m", 120_000),
            ("1h 30m", 5_400_000),
            ("250ms", 250),
            ("2 min", 120_000),
        ] {
            assert_eq!(text.parse(), Ok(Span(ms)), "{text}");
            assert_eq!(Span(ms).to_string().parse(), Ok(Span(ms)));
        }
        for text in [
            "",
            "0",
            "-1",
            "soon",
            "2x",
            "1m30",
            "1.2.3",
            "m",
            "99999999999999999999d",
        ] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_read_as_people_write_them() {
        for (text, bytes) in [
            ("64m", 64 << 20),
            ("64 MiB", 64 << 20),
            ("1.5G", 3 << 29),
            ("2MB", 2_000_000),
            ("17", 17),
        ] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for text in ["", "0", "lots", "-1G", "1,5G", "99999999T"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
