//! Prometheus metrics. An auditor of any team may read them, so none names a team or a member.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::service::hosted::Measures;

type Labelled = Family<Vec<(&'static str, String)>, Counter>;

pub struct Metrics {
    pub registry: Registry,
    calls: Labelled,
    pub verdicts: Labelled,
    call_seconds: Histogram,
    in_flight: Gauge,
    pub waiting: Gauge,
    pub running: Gauge,
}

pub struct InFlight(Gauge);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Metrics {
    pub fn new(measures: &Measures) -> Self {
        let mut registry = Registry::with_prefix("proctor");
        let call_seconds = Histogram::new(exponential_buckets(0.001, 4.0, 9));
        let (calls, verdicts, in_flight, waiting, running): (
            Labelled,
            Labelled,
            Gauge,
            Gauge,
            Gauge,
        ) = Default::default();
        registry.register("calls", "HTTP calls, by route and status", calls.clone());
        registry.register(
            "call_seconds",
            "The time to answer a call, with any wait that it asked for",
            call_seconds.clone(),
        );
        registry.register(
            "calls_in_flight",
            "HTTP calls being answered",
            in_flight.clone(),
        );
        registry.register(
            "verdicts",
            "Requests that the server ran to their end, by verdict",
            verdicts.clone(),
        );
        registry.register("requests_waiting", "Requests in the queue", waiting.clone());
        registry.register(
            "slots_in_use",
            "Slots held by running requests",
            running.clone(),
        );
        let Measures {
            gate_answers,
            waivers,
            queue_seconds,
            forge_errors,
            witness_answers,
            unwitnessed_entries,
        } = measures;
        registry.register(
            "gate_answers",
            "The gate's answers, once for each reason, or as open",
            gate_answers.clone(),
        );
        registry.register("waivers", "Sign-offs and waivers", waivers.clone());
        registry.register(
            "queue_seconds",
            "The time that a request waited for a slot",
            queue_seconds.clone(),
        );
        registry.register(
            "forge_errors",
            "Failed tries to bring a forge up to date",
            forge_errors.clone(),
        );
        registry.register(
            "witness_answers",
            "Checkpoints sent to witnesses, by whether they were cosigned, refused or got no answer",
            witness_answers.clone(),
        );
        registry.register(
            "unwitnessed_entries",
            "The ledger entries that the witness which is furthest behind has not cosigned",
            unwitnessed_entries.clone(),
        );
        Self {
            registry,
            calls,
            verdicts,
            call_seconds,
            in_flight,
            waiting,
            running,
        }
    }
    pub fn begin_call(&self) -> InFlight {
        self.in_flight.inc();
        InFlight(self.in_flight.clone())
    }

    pub fn end_call(&self, route: String, status: u16, took: Duration) {
        self.calls
            .get_or_create(&vec![("route", route), ("status", status.to_string())])
            .inc();
        self.call_seconds.observe(took.as_secs_f64());
    }

    pub fn calls_in_flight(&self) -> i64 {
        self.in_flight.get()
    }
}
