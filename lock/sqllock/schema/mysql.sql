-- Version 1 of sqllock's tables. Times are Unix milliseconds on the database's clock.
CREATE TABLE IF NOT EXISTS onceward_locks (
  name    VARBINARY(1200) NOT NULL PRIMARY KEY,
  owner   VARBINARY(64) NOT NULL,
  holder  VARBINARY(255) NOT NULL,
  token   BIGINT NOT NULL, -- 0 until it is drawn
  version BIGINT NOT NULL, -- rises with each write
  since   BIGINT NOT NULL,
  expires BIGINT NOT NULL
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- The last token of each of 64 groups of names. Never delete these rows.
CREATE TABLE IF NOT EXISTS onceward_fences (
  grp   BIGINT NOT NULL PRIMARY KEY,
  token BIGINT NOT NULL
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

CREATE TABLE IF NOT EXISTS onceward_schema (package VARCHAR(32) NOT NULL PRIMARY KEY, version INTEGER NOT NULL) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;
INSERT IGNORE INTO onceward_schema VALUES ('sqllock', 1);
