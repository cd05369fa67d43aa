//! Seeded mutation fuzzing of our readers. `PROCTOR_TEST_ROUNDS` and `PROCTOR_TEST_SEED` choose the inputs.

mod archives;
mod checks;
mod receipts;
mod redaction;

use fastrand::Rng;

/// What parsers tend to trip on.
const AWKWARD: [&[u8]; 16] = [
    b"\0",
    b"\n",
    b"\r\n",
    b"\xff\xfe",
    b"\x1b[",
    "é".as_bytes(),
    "\u{feff}".as_bytes(),
    "\u{2003}".as_bytes(),
    b"0",
    b"-1",
    b"9223372036854775807",
    b"18446744073709551615",
    b"../",
    b"\"",
    b"\\",
    b" ",
];

fn number_in(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{variable} is not a number"))
    })
}

/// Tries `inputs` inputs for each round. The first of a failure's messages is its cause, and the last its seed.
pub fn fuzz(inputs: u64, mut attempt: impl FnMut(&mut Rng)) {
    let first = number_in("PROCTOR_TEST_SEED").unwrap_or(1);
    for input in 0..inputs * number_in("PROCTOR_TEST_ROUNDS").unwrap_or(10) {
        let mut random = Rng::with_seed(first.rotate_left(32) ^ input);
        let tried = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| attempt(&mut random)));
        assert!(
            tried.is_ok(),
            "input {input} fails, with PROCTOR_TEST_SEED={first}"
        );
    }
}

pub fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    random.choice(choices).unwrap().clone()
}

/// Up to `most` pieces, joined.
fn compose(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(1..=most))
        .map(|_| pick(random, pieces))
        .collect()
}

/// A few small changes, some of which bring in parts of `donor`.
pub fn mutate(random: &mut Rng, original: &[u8], donor: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..=4) {
        let start = random.usize(..=bytes.len());
        let end = bytes
            .len()
            .min(start + pick(random, &[0, 0, 1, 1, 4, 20, 200]));
        let new = match random.u8(..12) {
            0 => Vec::new(),
            1 | 2 => bytes[start..end]
                .iter()
                .map(|byte| byte ^ (1 << random.u8(..8)))
                .collect(),
            3 => bytes[start..end].repeat(random.usize(2..200)),
            4 | 5 => donor
                .iter()
                .skip(random.usize(..=donor.len()))
                .take(random.usize(..300))
                .copied()
                .collect(),
            6 => "é".repeat(random.usize(..600)).into_bytes(),
            7 => {
                bytes.truncate(start);
                continue;
            }
            _ => pick(random, &AWKWARD).to_vec(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}
