package store

import (
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// column gathers one field of rows into an array parameter. If it is zero in every row, the array is null and
// costs nothing.
func column[Row any, Value comparable](rows []Row, field func(*Row) Value) pgtype.FlatArray[Value] {
	var values []Value
	var zero Value
	for i := range rows {
		if value := field(&rows[i]); value != zero {
			if values == nil {
				values = make([]Value, len(rows))
			}
			values[i] = value
		}
	}
	return values
}

func nullIfEmpty[Text ~string | ~[]byte](text Text) pgtype.Text {
	return pgtype.Text{String: string(text), Valid: len(text) > 0}
}

func interval(d time.Duration, valid bool) pgtype.Interval {
	return pgtype.Interval{Microseconds: d.Microseconds(), Valid: valid}
}

// record is a struct that mirrors a composite type of the schema.
type record[T any] interface {
	*T
	// fields points at the struct's fields, in the order of the type's.
	fields() []any
}

// records is a scan target for an array of a composite type in binary format. Unlike pgx's own, it needs no types
// registered on the connection, and plans each field once and not once per element.
type records[T any, P record[T]] struct{ into *[]T }

func recordsInto[T any, P record[T]](into *[]T) records[T, P] { return records[T, P]{into} }

func (r records[T, P]) Scan(src any) error {
	array, _ := src.([]byte) // nil for a null array
	types := pgtype.NewMap()
	var elements pgtype.FlatArray[pgtype.DriverBytes]
	if err := types.Scan(pgtype.ByteaArrayOID, pgtype.BinaryFormatCode, array, &elements); err != nil {
		return err
	}
	var value T
	fields := P(&value).fields()
	plans := make([]pgtype.ScanPlan, len(fields))
	*r.into = make([]T, 0, len(elements))
	for _, element := range elements {
		scanner := pgtype.NewCompositeBinaryScanner(types, element)
		for i := 0; i < len(fields) && scanner.Next(); i++ {
			if plans[i] == nil {
				plans[i] = types.PlanScan(scanner.OID(), pgtype.BinaryFormatCode, fields[i])
			}
			if err := plans[i].Scan(scanner.Bytes(), fields[i]); err != nil {
				return fmt.Errorf("field %d of %T: %w", i+1, value, err)
			}
		}
		if err := scanner.Err(); err != nil {
			return err
		}
		*r.into = append(*r.into, value)
	}
	return nil
}
