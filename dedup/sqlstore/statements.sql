-- $1 and $2 are the scope and the id, unless a statement says otherwise.
-- {now} is the database's time in Unix milliseconds. {rows ...} is repeated for each
-- row of arguments, and the same row may come more than once.

-- name: load
-- The row, its renewal if it is running, and the time.
SELECT m.scope, m.id, m.version, m.state, m.owner, m.holder, m.since, m.attempts, m.failures, m.takeovers, m.flags, m.note,
  m.fingerprint, m.result, m.lease_until, m.expires, COALESCE(r.lease_until, 0), COALESCE(r.expires, 0), {now}
FROM onceward_messages m LEFT JOIN onceward_renewals r ON r.owner = m.owner AND m.state = 1
WHERE m.scope = $1 AND m.id = $2;

-- name: list
-- As load, for the ids after $2. It leaves out what a success kept.
SELECT m.scope, m.id, m.version, m.state, m.owner, m.holder, m.since, m.attempts, m.failures, m.takeovers, m.flags, m.note,
  CASE WHEN m.state <> 3 THEN m.fingerprint END, CASE WHEN m.state <> 3 THEN m.result END,
  m.lease_until, m.expires, COALESCE(r.lease_until, 0), COALESCE(r.expires, 0), {now}
FROM onceward_messages m LEFT JOIN onceward_renewals r ON r.owner = m.owner AND m.state = 1
WHERE m.scope = $1 AND m.id > $2 ORDER BY m.id LIMIT 1000;

-- name: load-many
-- As list, for the given keys. It locks nothing, so no handler can hold it up.
SELECT m.scope, m.id, m.version, m.state, m.owner, m.holder, m.since, m.attempts, m.failures, m.takeovers, m.flags, m.note,
  CASE WHEN m.state <> 3 THEN m.fingerprint END, CASE WHEN m.state <> 3 THEN m.result END,
  m.lease_until, m.expires, COALESCE(r.lease_until, 0), COALESCE(r.expires, 0), {now}
FROM (VALUES {rows ($1::text, $2::bytea)}) k JOIN onceward_messages m ON m.scope = k.column1 AND m.id = k.column2
LEFT JOIN onceward_renewals r ON r.owner = m.owner AND m.state = 1;

-- name: load-many mysql
SELECT m.scope, m.id, m.version, m.state, m.owner, m.holder, m.since, m.attempts, m.failures, m.takeovers, m.flags, m.note,
  CASE WHEN m.state <> 3 THEN m.fingerprint END, CASE WHEN m.state <> 3 THEN m.result END,
  m.lease_until, m.expires, COALESCE(r.lease_until, 0), COALESCE(r.expires, 0), {now}
FROM onceward_messages m FORCE INDEX (PRIMARY) LEFT JOIN onceward_renewals r ON r.owner = m.owner AND m.state = 1
WHERE (m.scope, m.id) IN ({rows ($1, $2)});

-- name: load-many sqlite
-- CROSS JOIN makes SQLite start from the keys.
SELECT m.scope, m.id, m.version, m.state, m.owner, m.holder, m.since, m.attempts, m.failures, m.takeovers, m.flags, m.note,
  CASE WHEN m.state <> 3 THEN m.fingerprint END, CASE WHEN m.state <> 3 THEN m.result END,
  m.lease_until, m.expires, COALESCE(r.lease_until, 0), COALESCE(r.expires, 0), {now}
FROM (VALUES {rows ($1, $2)}) k CROSS JOIN onceward_messages m ON m.scope = k.column1 AND m.id = k.column2
LEFT JOIN onceward_renewals r ON r.owner = m.owner AND m.state = 1;

-- name: insert
-- $3 to $14 the columns, $15 the lease, $16 the lifetime. Adds 1 row if there is none.
INSERT INTO onceward_messages VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, {now} + $15, {now} + $16)
ON CONFLICT DO NOTHING;

-- name: insert mysql
INSERT IGNORE INTO onceward_messages VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, {now} + $15, {now} + $16);

-- name: update
-- As insert, for the row of version $17.
UPDATE onceward_messages SET version = $3, state = $4, owner = $5, holder = $6, since = $7, attempts = $8, failures = $9,
  takeovers = $10, flags = $11, note = $12, fingerprint = $13, result = $14, lease_until = {now} + $15, expires = {now} + $16
WHERE scope = $1 AND id = $2 AND version = $17;

-- name: delete
-- $3 the version.
DELETE FROM onceward_messages WHERE scope = $1 AND id = $2 AND version = $3;

-- name: mark
-- $3 owner, $4 new version, $5 fingerprint, $6 result, $7 lifetime. Changes 1 row if the owner has the claim.
-- The owner stays, to settle a commit whose reply was lost.
UPDATE onceward_messages SET version = $4, state = 3, holder = '', since = 0, attempts = 0, failures = 0, takeovers = 0, flags = 0,
  note = NULL, fingerprint = $5, result = $6, lease_until = 0, expires = {now} + $7
WHERE scope = $1 AND id = $2 AND owner = $3 AND state = 1;

-- name: mark-in-transaction postgres
-- As mark, but returns the state that it leaves: 3 if the owner had the claim. After anything else, roll back.
-- At SERIALIZABLE an UPDATE takes a read lock on the index page that it searches, and marks on one
-- page then abort each other. ON CONFLICT finds the row without one.
INSERT INTO onceward_messages AS m VALUES ($1, $2, 0, 1, '', '', 0, 0, 0, 0, 0, NULL, NULL, NULL, 0, 0)
ON CONFLICT (scope, id) DO UPDATE SET version = $4, state = 3, holder = '', since = 0, attempts = 0, failures = 0, takeovers = 0, flags = 0,
  note = NULL, fingerprint = $5, result = $6, lease_until = 0, expires = {now} + $7
WHERE m.owner = $3 AND m.state = 1 RETURNING state;

-- name: marked-by
-- The owner that marked the row, or ''. The lock waits for a commit under way. Not for SQLite.
SELECT CASE state WHEN 3 THEN owner ELSE '' END FROM onceward_messages WHERE scope = $1 AND id = $2 FOR UPDATE;

-- name: renew
-- $3 owner, $4 lease, $5 lifetime, $6 new version. A renewal counts only for a running row
-- of its owner, so one for a claim that another has taken has no effect.
INSERT INTO onceward_renewals
SELECT owner, {now} + max(lease), {now} + max(lifetime)
FROM (VALUES {rows ($3::text, $4::bigint, $5::bigint)}) v (owner, lease, lifetime) GROUP BY owner
ON CONFLICT (owner) DO UPDATE SET lease_until = GREATEST(onceward_renewals.lease_until, excluded.lease_until), expires = excluded.expires;

-- name: renew mysql
INSERT INTO onceward_renewals VALUES {rows ($3, {now} + $4, {now} + $5)}
ON DUPLICATE KEY UPDATE lease_until = GREATEST(lease_until, VALUES(lease_until)), expires = VALUES(expires);

-- name: renew sqlite
-- With one writer at a time, the row itself can be written. Its new version makes a
-- takeover fail that read the old lease and then waited to write.
UPDATE onceward_messages SET version = v.column6, lease_until = {now} + v.column4, expires = {now} + v.column5
FROM (VALUES {rows ($1, $2, $3, $4, $5, $6)}) v
WHERE scope = v.column1 AND id = v.column2 AND owner = v.column3 AND state = 1;

-- name: sweep
-- Deletes up to 1,000 expired rows. No arguments.
DELETE FROM onceward_messages WHERE expires <= {now} AND (scope, id) IN (
  SELECT scope, id FROM onceward_messages m WHERE expires <= {now}
  AND NOT EXISTS (SELECT 1 FROM onceward_renewals r WHERE r.owner = m.owner AND m.state = 1 AND r.expires > {now})
  ORDER BY expires LIMIT 1000);

-- name: sweep mysql
DELETE FROM onceward_messages WHERE expires <= {now} AND NOT EXISTS (
  SELECT 1 FROM onceward_renewals r WHERE r.owner = onceward_messages.owner AND onceward_messages.state = 1 AND r.expires > {now})
ORDER BY expires LIMIT 1000;

-- name: sweep-renewals
DELETE FROM onceward_renewals WHERE expires <= {now} AND owner IN (SELECT owner FROM onceward_renewals WHERE expires <= {now} LIMIT 1000);

-- name: sweep-renewals mysql
DELETE FROM onceward_renewals WHERE expires <= {now} LIMIT 1000;

-- name: read-committed-once mysql
-- Applies to the connection's next transaction, which may be a single statement.
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;

-- name: savepoint
SAVEPOINT onceward_handler;

-- name: release-savepoint
-- Fails if the database has rolled the transaction back by itself.
RELEASE SAVEPOINT onceward_handler;

-- name: rollback-to-savepoint
ROLLBACK TO SAVEPOINT onceward_handler;
