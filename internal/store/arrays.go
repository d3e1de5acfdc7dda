package store

import (
	"encoding/binary"
	"fmt"
	"io"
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

// record is a struct that mirrors a composite type of the schema whose fields are arrays of equal length.
type record[T any] interface {
	*T
	// fields points at the struct's fields, in the order of the type's.
	fields() []any
}

// records is a scan target that turns one such value, in binary format, into rows. A null leaves its field zero.
type records[T any, P record[T]] struct{ into *[]T }

func recordsInto[T any, P record[T]](into *[]T) records[T, P] { return records[T, P]{into} }

func (r records[T, P]) Scan(src any) error {
	composite, _ := src.([]byte) // nil for a null, which has no rows
	var row, zero T
	fields := P(&row).fields()
	columns := make([]array, len(fields))
	plans := make([]pgtype.ScanPlan, len(fields))
	types := pgtype.NewMap()
	scanner := pgtype.NewCompositeBinaryScanner(types, composite)
	for i := 0; i < len(fields) && scanner.Next() && scanner.Bytes() != nil; i++ {
		columns[i] = openArray(scanner.Bytes())
		plans[i] = types.PlanScan(columns[i].elementOID, pgtype.BinaryFormatCode, fields[i])
	}
	*r.into = make([]T, columns[0].length)
	for n := range *r.into {
		for i := range columns {
			element, err := columns[i].next()
			if element != nil {
				err = plans[i].Scan(element, fields[i])
			}
			if err != nil {
				return fmt.Errorf("field %d of %T: %w", i+1, row, err)
			}
		}
		(*r.into)[n], row = row, zero
	}
	return nil
}

// array reads the elements of a one-dimensional array in binary format, one by one and in place.
type array struct {
	elementOID uint32
	length     int
	rest       []byte
}

// openArray reads the header: five 32-bit words, for the dimensions, flags, element type, length and lower bound.
// That of an empty array is shorter.
func openArray(src []byte) array {
	if len(src) < 20 {
		return array{}
	}
	length := min(int64(binary.BigEndian.Uint32(src[12:])), int64(len(src)))
	return array{elementOID: binary.BigEndian.Uint32(src[8:]), length: int(length), rest: src[20:]}
}

// next returns nil for a null.
func (a *array) next() (element []byte, err error) {
	if len(a.rest) < 4 {
		return nil, io.ErrUnexpectedEOF
	}
	size := int(int32(binary.BigEndian.Uint32(a.rest)))
	if a.rest = a.rest[4:]; size > len(a.rest) {
		return nil, io.ErrUnexpectedEOF
	} else if size >= 0 {
		element, a.rest = a.rest[:size], a.rest[size:]
	}
	return element, nil
}
