use super::super::{MAX_MESSAGE_BYTES, MAX_NAME_BYTES};
use super::*;
use crate::fuzz::{fuzz, mutate, pick};

#[test]
fn mangled_input_never_panics_or_passes_the_bounds() {
    let samples: Vec<Vec<u8>> = recorded::all()
        .map(|(name, _)| recording(&name).into_bytes())
        .collect();
    fuzz(100, |random| {
        let sample = pick(random, &samples);
        let donor = pick(random, &samples);
        let bytes = mutate(random, &sample, &donor);
        for case in read_summaries(&bytes)
            .into_iter()
            .chain(read_junit(bytes.as_slice()))
            .flat_map(|counted| counted.cases)
        {
            assert!(
                case.name.len() <= MAX_NAME_BYTES
                    && case.message.unwrap_or_default().len() <= MAX_MESSAGE_BYTES
            );
        }
    });
}

#[test]
fn a_report_that_is_cut_off_anywhere_is_not_counted() {
    let reports = ["mocha", "nextest", "node", "pytest"]
        .map(|runner| recording(&format!("{runner}/broken.xml")));
    fuzz(10, |random| {
        let report = pick(random, &reports);
        let start = &report.as_bytes()[..random.usize(..report.trim_end().len())];
        assert!(read_junit(start).is_err(), "{}", start.escape_ascii());
    });
}
