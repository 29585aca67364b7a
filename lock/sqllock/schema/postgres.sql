-- Version 1 of sqllock's tables. Times are Unix milliseconds on the database's clock.
CREATE TABLE IF NOT EXISTS onceward_locks (
  name    bytea NOT NULL PRIMARY KEY,
  owner   text NOT NULL,
  holder  bytea NOT NULL,
  token   bigint NOT NULL, -- 0 until it is drawn
  version bigint NOT NULL, -- rises with each write
  since   bigint NOT NULL,
  expires bigint NOT NULL
);

-- The last token of each of 64 groups of names. Never delete these rows.
CREATE TABLE IF NOT EXISTS onceward_fences (
  grp   bigint NOT NULL PRIMARY KEY,
  token bigint NOT NULL
);

CREATE TABLE IF NOT EXISTS onceward_schema (package VARCHAR(32) NOT NULL PRIMARY KEY, version INTEGER NOT NULL);
INSERT INTO onceward_schema VALUES ('sqllock', 1) ON CONFLICT DO NOTHING;
