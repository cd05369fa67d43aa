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
    -- These five repeat what the request says, for searching and pruning. Times are in microseconds.
    created_at INTEGER NOT NULL,
    -- After this, its own policy keeps nothing of it but the receipt.
    kept_until INTEGER NOT NULL,
    requester TEXT NOT NULL,
    snapshot TEXT NOT NULL,
    commit_id TEXT,
    request TEXT NOT NULL
) STRICT;
CREATE INDEX requests_by_reuse_key ON requests (reuse_key);
CREATE INDEX requests_by_time ON requests (created_at, kept_until);
CREATE INDEX requests_by_requester ON requests (requester);
CREATE INDEX requests_by_snapshot ON requests (snapshot);
CREATE INDEX requests_by_commit ON requests (commit_id) WHERE commit_id IS NOT NULL;

-- What has happened to a request as a whole. It has no row until something has.
CREATE TABLE progress (
    request INTEGER PRIMARY KEY,
    approval TEXT,
    cancel_requested INTEGER NOT NULL,
    receipt TEXT,
    verdict TEXT,
    envelope BLOB
) STRICT;
CREATE INDEX progress_by_verdict ON progress (verdict);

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
CREATE INDEX checks_by_outcome ON checks (outcome);

-- Rows are only ever appended. `position` is the leaf's index, from 0.
CREATE TABLE ledger (
    position INTEGER PRIMARY KEY,
    request INTEGER NOT NULL,
    entry TEXT NOT NULL,
    -- The leaf's hash, then that of each perfect subtree which ends at it.
    hashes BLOB NOT NULL
) STRICT;
CREATE INDEX ledger_by_request ON ledger (request);

-- One row: the ledger's name, and the latest checkpoint that was signed, which the next one must extend.
CREATE TABLE ledger_head (
    origin TEXT NOT NULL,
    size INTEGER NOT NULL,
    root BLOB
) STRICT;
INSERT INTO ledger_head VALUES ('proctor/' || lower(hex(randomblob(16))), 0, NULL);
