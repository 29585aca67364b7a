-- $1 and $2 are the scope and the id, unless a statement says otherwise.

-- name: load
-- The row, its renewal if it is running, and the time.
SELECT m.id, m.version, m.state, m.owner, m.holder, m.since, m.attempts, m.failures, m.takeovers, m.flags, m.note,
  m.fingerprint, m.result, m.lease_until, m.expires, COALESCE(r.lease_until, 0), COALESCE(r.expires, 0), {now}
FROM onceward_messages m LEFT JOIN onceward_renewals r ON r.owner = m.owner AND m.state = 1
WHERE m.scope = $1 AND m.id = $2;

-- name: list
-- As load, for the ids after $2. It leaves out what a success kept, but not a cursor.
SELECT m.id, m.version, m.state, m.owner, m.holder, m.since, m.attempts, m.failures, m.takeovers, m.flags, m.note,
  NULL, CASE WHEN m.state <> 3 THEN m.result END, m.lease_until, m.expires, COALESCE(r.lease_until, 0), COALESCE(r.expires, 0), {now}
FROM onceward_messages m LEFT JOIN onceward_renewals r ON r.owner = m.owner AND m.state = 1
WHERE m.scope = $1 AND m.id > $2 ORDER BY m.id LIMIT 1000;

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

-- name: finish
-- $3 owner, $4 new version, $5 fingerprint, $6 result, $7 lifetime. Changes 1 row if the owner has the claim.
-- The owner stays, to settle a commit whose reply was lost.
UPDATE onceward_messages SET version = $4, state = 3, holder = '', since = 0, attempts = 0, failures = 0, takeovers = 0, flags = 0,
  note = NULL, fingerprint = $5, result = $6, lease_until = 0, expires = {now} + $7
WHERE scope = $1 AND id = $2 AND owner = $3 AND state = 1;

-- name: finisher
-- The owner that marked the row, or ''. The lock waits for a commit under way.
SELECT CASE state WHEN 3 THEN owner ELSE '' END FROM onceward_messages WHERE scope = $1 AND id = $2 FOR UPDATE;

-- name: finisher sqlite
SELECT CASE state WHEN 3 THEN owner ELSE '' END FROM onceward_messages WHERE scope = $1 AND id = $2;

-- name: renew
-- $3 owner, $4 lease, $5 lifetime, $6 new version.
INSERT INTO onceward_renewals VALUES ($3, {now} + $4, {now} + $5)
ON CONFLICT (owner) DO UPDATE SET lease_until = GREATEST(onceward_renewals.lease_until, excluded.lease_until), expires = excluded.expires;

-- name: renew mysql
INSERT INTO onceward_renewals VALUES ($3, {now} + $4, {now} + $5)
ON DUPLICATE KEY UPDATE lease_until = GREATEST(lease_until, {now} + $4), expires = {now} + $5;

-- name: renew sqlite
-- One writer has no snapshot to conflict with. The new version turns away a takeover that waited for it.
UPDATE onceward_messages SET version = $6, lease_until = {now} + $4, expires = {now} + $5
WHERE scope = $1 AND id = $2 AND owner = $3 AND state = 1;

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

-- name: savepoint
SAVEPOINT onceward_handler;

-- name: release
-- Fails if the database has rolled the transaction back by itself.
RELEASE SAVEPOINT onceward_handler;

-- name: undo
ROLLBACK TO SAVEPOINT onceward_handler;
