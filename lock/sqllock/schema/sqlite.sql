-- Version 1 of sqllock's tables. Times are Unix milliseconds on the database's clock.
CREATE TABLE IF NOT EXISTS onceward_locks (
  name    BLOB NOT NULL PRIMARY KEY,
  owner   TEXT NOT NULL,
  holder  BLOB NOT NULL,
  token   INTEGER NOT NULL, -- 0 until it is drawn
  version INTEGER NOT NULL, -- rises with each write
  since   INTEGER NOT NULL,
  expires INTEGER NOT NULL
);

-- The last token of each of 64 groups of names. Never delete these rows.
CREATE TABLE IF NOT EXISTS onceward_fences (
  grp   INTEGER NOT NULL PRIMARY KEY,
  token INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS onceward_schema (package VARCHAR(32) NOT NULL PRIMARY KEY, version INTEGER NOT NULL);
INSERT INTO onceward_schema VALUES ('sqllock', 1) ON CONFLICT DO NOTHING;
