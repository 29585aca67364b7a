package testkit

import "reflect"

// Row stands in for a row of a SQL result.
type Row []any

// Scan converts each value to the type that it is scanned into.
func (r Row) Scan(dest ...any) error {
	for i, d := range dest {
		to := reflect.ValueOf(d).Elem()
		to.Set(reflect.ValueOf(r[i]).Convert(to.Type()))
	}
	return nil
}
