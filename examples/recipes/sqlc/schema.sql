-- There is no unique key, so that a message which ran twice would show as two rows.
CREATE TABLE payments (
    order_id text   NOT NULL,
    cents    bigint NOT NULL
);
