-- What people and agents said about a request: reviews, sign-offs and the like, each signed.
CREATE TABLE remarks (
    position INTEGER PRIMARY KEY,
    request INTEGER NOT NULL,
    remark TEXT NOT NULL,
    envelope BLOB NOT NULL
) STRICT;
CREATE INDEX remarks_by_request ON remarks (request);

-- Requests whose evidence has opened a gate, and is therefore kept longer. The time is in microseconds.
CREATE TABLE gate_evidence (
    request INTEGER PRIMARY KEY,
    opened_at INTEGER NOT NULL
) STRICT;
