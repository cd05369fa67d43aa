CREATE TABLE snapshots (
    id TEXT PRIMARY KEY,
    -- The root tree with its header. A receipt needs it for longer than the objects are kept.
    subject BLOB NOT NULL,
    project_folders TEXT NOT NULL
) STRICT;

-- The same bytes may be captured from several places.
CREATE TABLE captures (
    snapshot TEXT NOT NULL,
    origin TEXT NOT NULL,
    captured_at INTEGER NOT NULL,
    description TEXT NOT NULL,
    PRIMARY KEY (snapshot, origin)
) STRICT, WITHOUT ROWID;

CREATE TABLE requests (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    reuse_key BLOB NOT NULL,
    request TEXT NOT NULL
) STRICT;
CREATE INDEX requests_by_reuse_key ON requests (reuse_key);

-- What has happened to a request as a whole. It has no row until something has.
CREATE TABLE progress (
    request INTEGER PRIMARY KEY,
    approval TEXT,
    cancel_requested INTEGER NOT NULL,
    receipt TEXT,
    envelope BLOB
) STRICT;

CREATE TABLE checks (
    request INTEGER NOT NULL,
    number INTEGER NOT NULL,
    -- Set once the check may have started.
    attempt_key BLOB,
    outcome TEXT NOT NULL,
    runner TEXT,
    result TEXT NOT NULL,
    PRIMARY KEY (request, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX checks_by_attempt ON checks (attempt_key, outcome) WHERE attempt_key IS NOT NULL;
CREATE INDEX checks_running ON checks (runner) WHERE runner IS NOT NULL;
