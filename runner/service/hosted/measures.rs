//! What a server counts as it works. An auditor of any team may read it, so nothing names a team or a member.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

pub struct Measures {
    pub gate_answers: Family<Vec<(&'static str, String)>, Counter>,
    pub waivers: Counter,
    pub queue_seconds: Histogram,
    pub forge_errors: Counter,
    pub witness_answers: Family<Vec<(&'static str, &'static str)>, Counter>,
    pub unwitnessed_entries: Gauge,
}

impl Default for Measures {
    fn default() -> Self {
        Self {
            gate_answers: Family::default(),
            waivers: Counter::default(),
            queue_seconds: Histogram::new(exponential_buckets(0.01, 4.0, 10)),
            forge_errors: Counter::default(),
            witness_answers: Family::default(),
            unwitnessed_entries: Gauge::default(),
        }
    }
}

impl Measures {
    pub(super) fn count_witness_answer(&self, answer: &'static str) {
        let labels = vec![("answer", answer)];
        self.witness_answers.get_or_create(&labels).inc();
    }

    /// An answer with no reason against it counts as `open`.
    pub(super) fn count_gate<'a>(&self, reasons: impl Iterator<Item = &'a str>) {
        let mut reasons = std::collections::BTreeSet::from_iter(reasons);
        reasons.extend(reasons.is_empty().then_some("open"));
        for reason in reasons {
            self.gate_answers
                .get_or_create(&vec![("reason", reason.to_owned())])
                .inc();
        }
    }
}
