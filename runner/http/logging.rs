//! A server's log: one JSON line on stderr for each event.

pub fn start() {
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_max_level(tracing::Level::INFO)
        .with_writer(std::io::stderr)
        // It would report a log that cannot be written with `eprintln!`, which then panics.
        .log_internal_errors(false)
        .init();
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(
            place = panic.location().map(ToString::to_string),
            "proctor panicked; please report this bug"
        );
    }));
}
