package broker

import (
	"encoding/json"
	"errors"
	"fmt"
)

const (
	// idsPerMessage is large enough that the broker's cost per job vanishes, and small enough that one call's jobs
	// reach many workers.
	idsPerMessage = 100
	maxBodyBytes  = 1 << 20
)

// body is {"job_id":7} or {"job_ids":[7,8]}.
type body struct {
	ID  *int64  `json:"job_id,omitzero"`
	IDs []int64 `json:"job_ids,omitzero"`
}

// EncodeIDs is the body of a message that announces ids.
func EncodeIDs(ids []int64) []byte {
	if ids == nil {
		ids = []int64{}
	}
	encoded, _ := json.Marshal(body{IDs: ids}) // integers always encode
	return encoded
}

func decodeIDs(encoded []byte) ([]int64, error) {
	if len(encoded) > maxBodyBytes {
		return nil, fmt.Errorf("its %d bytes are past the limit of 1 MiB", len(encoded))
	}
	var b body
	switch err := json.Unmarshal(encoded, &b); {
	case err != nil:
		return nil, err
	case b.ID != nil:
		return append(b.IDs, *b.ID), nil
	case b.IDs == nil:
		return nil, errors.New("it has neither job_id nor job_ids")
	}
	return b.IDs, nil
}
