-- name: AddPayment :exec
INSERT INTO payments (order_id, cents) VALUES ($1, $2);
