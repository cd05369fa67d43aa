use super::super::{LONGEST_MESSAGE, LONGEST_NAME};
use super::*;

#[test]
fn mangled_input_never_panics_or_passes_the_bounds() {
    let samples: Vec<Vec<u8>> = recorded::all().map(|(name, _)| recording(&name).into_bytes()).collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..2_000 {
        let mut bytes = random.choice(&samples).unwrap().clone();
        for _ in 0..random.usize(1..8) {
            let other = random.choice(&samples).unwrap();
            let insert = match random.u8(..5) {
                0 => other[random.usize(..other.len())..].to_vec(),
                1 => u64::MAX.to_string().into_bytes(),
                2 => "é".repeat(random.usize(..600)).into_bytes(),
                3 => vec![random.u8(..)],
                _ => Vec::new(),
            };
            let start = random.usize(..=bytes.len());
            bytes.splice(start..bytes.len().min(start + random.usize(..20)), insert);
        }
        for case in
            read_summaries(&bytes).into_iter().chain(read_junit(bytes.as_slice())).flat_map(|counted| counted.cases)
        {
            assert!(case.name.len() <= LONGEST_NAME && case.message.unwrap_or_default().len() <= LONGEST_MESSAGE);
        }
    }
}
