version: "2"
sql:
  - engine: postgresql
    schema: schema.sql
    queries: queries.sql
    gen:
      go: { package: stddb, out: stddb, sql_package: database/sql, omit_unused_structs: true }
  - engine: postgresql
    schema: schema.sql
    queries: queries.sql
    gen:
      go: { package: pgxdb, out: pgxdb, sql_package: pgx/v5, omit_unused_structs: true }
