-- Each statement commits by itself, so a paused client holds no row lock.

-- name: read
-- $1 name. The live lock, if there is one.
SELECT name, owner, holder, token, since, {now} - since FROM onceward_locks WHERE name = $1 AND expires > {now};

-- name: list
-- $1 the last name of the page before. The next live locks.
SELECT name, owner, holder, token, since, {now} - since FROM onceward_locks
WHERE name > $1 AND expires > {now} ORDER BY name LIMIT 500;

-- name: take
-- $1 name, $2 owner, $3 holder, $4 lease. Writes the row unless it is live.
INSERT INTO onceward_locks VALUES ($1, $2, $3, 0, 1, {now}, {now} + $4)
ON CONFLICT (name) DO UPDATE SET owner = excluded.owner, holder = excluded.holder, token = 0,
  version = onceward_locks.version + 1, since = excluded.since, expires = excluded.expires
WHERE onceward_locks.expires <= {now};

-- name: take mysql
-- Assignments see the ones before them, so expires comes last.
INSERT INTO onceward_locks VALUES ($1, $2, $3, 0, 1, {now}, {now} + $4)
ON DUPLICATE KEY UPDATE owner = IF(expires <= {now}, $2, owner), holder = IF(expires <= {now}, $3, holder),
  token = IF(expires <= {now}, 0, token), version = version + (expires <= {now}),
  since = IF(expires <= {now}, {now}, since), expires = IF(expires <= {now}, {now} + $4, expires);

-- name: draw
-- $1 group. Returns its next token.
INSERT INTO onceward_fences VALUES ($1, 1) ON CONFLICT (grp) DO UPDATE SET token = onceward_fences.token + 1 RETURNING token;

-- name: draw mysql
-- The token is the last insert id.
INSERT INTO onceward_fences VALUES ($1, LAST_INSERT_ID(1)) ON DUPLICATE KEY UPDATE token = LAST_INSERT_ID(token + 1);

-- name: stamp
-- $1 name, $2 owner, $3 since, $4 token, $5 lease. Changes 1 row if it is still that hold.
UPDATE onceward_locks SET token = $4, version = version + 1, expires = {now} + $5
WHERE name = $1 AND owner = $2 AND since = $3 AND token = 0 AND expires > {now};

-- name: renew
-- $1 name, $2 owner, $3 lease. Changes 1 row if the owner holds the lock.
UPDATE onceward_locks SET version = version + 1, expires = {now} + $3 WHERE name = $1 AND owner = $2 AND expires > {now};

-- name: release
-- $1 name, $2 owner. Deletes 1 row if the owner held the lock.
DELETE FROM onceward_locks WHERE name = $1 AND owner = $2 AND expires > {now};

-- name: evict
-- $1 name, $2 token. Deletes 1 row if that hold is live. A token of 0 is yet to be drawn, and names no hold.
DELETE FROM onceward_locks WHERE name = $1 AND token = $2 AND token <> 0 AND expires > {now};

-- name: sweep
-- Deletes some rows of holders that died.
DELETE FROM onceward_locks WHERE expires <= {now} AND name IN (SELECT name FROM onceward_locks WHERE expires <= {now} LIMIT 500);

-- name: sweep mysql
DELETE FROM onceward_locks WHERE expires <= {now} LIMIT 500;
