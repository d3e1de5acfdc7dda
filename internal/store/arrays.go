package store

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync"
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

// composite is a scan target for a value of such a type, in binary format.
type composite func(*arrays) error

// arrays goes through the fields of a composite.
type arrays struct {
	*pgtype.CompositeBinaryScanner
	types *pgtype.Map
}

var typeMaps = sync.Pool{New: func() any { return pgtype.NewMap() }}

func (read composite) Scan(src any) error {
	encoded, _ := src.([]byte)
	if encoded == nil { // a null has no rows
		return nil
	}
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	return read(&arrays{pgtype.NewCompositeBinaryScanner(types, encoded), types})
}

func recordsInto[T any, P record[T]](into *[]T) composite {
	return func(from *arrays) (err error) {
		*into, err = readRecords[T, P](from)
		return err
	}
}

// readRecords turns the next arrays into rows. A null leaves its field zero.
func readRecords[T any, P record[T]](from *arrays) ([]T, error) {
	var row, zero T
	fields := P(&row).fields()
	columns := make([]array, len(fields))
	plans := make([]pgtype.ScanPlan, len(fields))
	for i := 0; i < len(fields) && from.Next(); i++ {
		if columns[i] = openArray(from.Bytes()); columns[i].length > 0 {
			plans[i] = from.types.PlanScan(columns[i].elementOID, pgtype.BinaryFormatCode, fields[i])
		}
	}
	rows := make([]T, columns[0].length)
	for n := range rows {
		for i := range columns {
			element, err := columns[i].next()
			if element != nil {
				err = plans[i].Scan(element, fields[i])
			}
			if err != nil {
				return nil, fmt.Errorf("field %d of %T: %w", i+1, row, err)
			}
		}
		rows[n], row = row, zero
	}
	return rows, nil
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
