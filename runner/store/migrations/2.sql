-- What people and agents said about a request: reviews, sign-offs and the like, each signed.
CREATE TABLE remarks (
    position INTEGER PRIMARY KEY,
    request INTEGER NOT NULL,
    snapshot TEXT NOT NULL,
    remark TEXT NOT NULL,
    envelope BLOB NOT NULL
) STRICT;
CREATE INDEX remarks_by_request ON remarks (request);
CREATE INDEX remarks_by_snapshot ON remarks (snapshot);


CREATE INDEX requests_of_task ON requests (request ->> '$.judging.task.name')
    WHERE request ->> '$.judging.task.name' IS NOT NULL;
CREATE INDEX tasks_of_requester ON requests (request ->> '$.requester.name')
    WHERE request ->> '$.judging.task.name' IS NOT NULL;
CREATE INDEX requests_with_criterion ON requests (request ->> '$.judging.criteria[0].digest')
    WHERE request ->> '$.judging.criteria[0].digest' IS NOT NULL;

-- Requests whose evidence has opened a gate, and is therefore kept longer. The time is in microseconds.
CREATE TABLE gate_evidence (
    request INTEGER PRIMARY KEY,
    opened_at INTEGER NOT NULL
) STRICT;

-- Only in a server's own store. Each team has a store beneath it.
CREATE TABLE tokens (
    digest TEXT PRIMARY KEY,
    token TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- A key that a requester gave, so that a repeated call makes no second request.
CREATE TABLE idempotency (
    requester TEXT NOT NULL,
    key TEXT NOT NULL,
    reuse_key BLOB NOT NULL,
    request TEXT NOT NULL,
    PRIMARY KEY (requester, key)
) STRICT, WITHOUT ROWID;

-- What a server has promised to run. A number of 0 stands for every check.
CREATE TABLE queue (
    request INTEGER NOT NULL,
    number INTEGER NOT NULL,
    executor TEXT NOT NULL,
    PRIMARY KEY (request, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    recipient TEXT NOT NULL,
    kind TEXT NOT NULL,
    request INTEGER NOT NULL
) STRICT;
CREATE INDEX events_by_recipient ON events (recipient);

-- However a request comes to be settled, it leaves the queue, and a member who asked for it is told, in that commit.
CREATE TRIGGER settling AFTER INSERT ON progress WHEN NEW.receipt IS NOT NULL BEGIN
    DELETE FROM queue WHERE request = NEW.request;
    INSERT INTO events (recipient, kind, request)
        SELECT request ->> '$.requester.name', 'settled', position FROM requests
        WHERE position = NEW.request AND NOT request ->> '$.requester.unauthenticated';
END;
