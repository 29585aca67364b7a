package middleware

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// encodeJSON refuses a value that encoding/json would turn into {} in silence.
func encodeJSON[T any](value T) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil || !bytes.Contains(data, []byte("{}")) {
		return data, err
	}
	if t := findOpaque(reflect.ValueOf(value)); t != nil {
		return nil, fmt.Errorf("JSON keeps nothing of a %v, which has no exported field: export its fields, or use DoValueWith", t)
	}
	return data, nil
}

// findOpaque returns the type of a struct in v that holds something and has no
// exported field, or nil. It follows no more than json.Marshal has, so it meets no cycle.
func findOpaque(v reflect.Value) reflect.Type {
	if !v.IsValid() || v.IsZero() || encodesItself(v) {
		return nil
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return findOpaque(v.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, element := range v.Seq2() {
			if t := findOpaque(element); t != nil {
				return t
			}
		}
	case reflect.Struct:
		if !slices.ContainsFunc(reflect.VisibleFields(v.Type()), reflect.StructField.IsExported) {
			return v.Type()
		}
		for field, value := range v.Fields() {
			if field.IsExported() && !field.Anonymous && field.Tag.Get("json") != "-" {
				if t := findOpaque(value); t != nil {
					return t
				}
			}
		}
	}
	return nil
}

func encodesItself(v reflect.Value) bool {
	t := v.Type()
	if v.CanAddr() {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}
