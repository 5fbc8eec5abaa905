// A client with no SDK: it uploads a matrix, computes on it by handle, and downloads the result.
// It takes a daemon on this machine from TENSORD_ADDRESS and TENSORD_TOKEN. docs/protocol.md says
// how to build it.
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	pb "tensord/v1"
)

const (
	rows, columns = 2000, 1000
	chunkBytes    = 1 << 20
)

// The client picks its handles: any numbers but 0.
const (
	matrix uint64 = iota + 1
	doubled
	sums
)

type session struct {
	client pb.TensorServiceClient
	id     string
}

func (s session) upload(ctx context.Context, handle uint64, shape []int64, elements []float32) error {
	var data bytes.Buffer
	if err := binary.Write(&data, binary.LittleEndian, elements); err != nil {
		return err
	}
	stream, err := s.client.Upload(ctx)
	if err != nil {
		return err
	}
	tensorType := &pb.TensorType{Dtype: pb.Dtype_DTYPE_FLOAT32, Shape: shape}
	header := &pb.UploadHeader{Session: s.id, Handle: handle, Type: tensorType}
	err = stream.Send(&pb.UploadRequest{Part: &pb.UploadRequest_Header{Header: header}})
	for err == nil && data.Len() > 0 {
		err = stream.Send(&pb.UploadRequest{Part: &pb.UploadRequest_Chunk{Chunk: data.Next(chunkBytes)}})
	}
	// If a Send failed, this says why.
	_, err = stream.CloseAndRecv()
	return err
}

func (s session) execute(ctx context.Context, batch *pb.Batch) error {
	response, err := s.client.Execute(ctx, &pb.ExecuteRequest{Session: s.id, Batch: batch})
	if err != nil {
		return err
	}
	// The call succeeds even if an op fails.
	if failures := response.Result.Failures; len(failures) > 0 {
		return errors.New(failures[0].Error.Message)
	}
	return nil
}

func (s session) download(ctx context.Context, handle uint64) ([]float32, error) {
	stream, err := s.client.Download(ctx, &pb.DownloadRequest{Session: s.id, Handle: handle})
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	for {
		part, err := stream.Recv()
		if err == io.EOF {
			elements := make([]float32, data.Len()/4)
			return elements, binary.Read(&data, binary.LittleEndian, elements)
		}
		if err != nil {
			return nil, err
		}
		if failure := part.GetError(); failure != nil {
			return nil, errors.New(failure.Message)
		}
		data.Write(part.GetChunk())
	}
}

func tensor(handle uint64) *pb.Operand {
	return &pb.Operand{Value: &pb.Operand_Handle{Handle: handle}}
}

func sumDoubledRows(ctx context.Context, s session) error {
	elements := make([]float32, rows*columns)
	for i := range elements {
		elements[i] = float32(i / columns)
	}
	if err := s.upload(ctx, matrix, []int64{rows, columns}, elements); err != nil {
		return err
	}
	two := &pb.Operand{Value: &pb.Operand_FloatValue{FloatValue: 2}}
	alongRows := map[string]*pb.Attribute{"axis": {Value: &pb.Attribute_IntValue{IntValue: 1}}}
	err := s.execute(ctx, &pb.Batch{
		Ops: []*pb.Op{
			{Name: "multiply", Operands: []*pb.Operand{tensor(matrix), two}, Results: []uint64{doubled}},
			{Name: "sum", Operands: []*pb.Operand{tensor(doubled)}, Attributes: alongRows, Results: []uint64{sums}},
		},
		// So it is never stored, and the two ops are one kernel.
		Release: []uint64{doubled},
	})
	if err != nil {
		return err
	}
	result, err := s.download(ctx, sums)
	if err == nil {
		fmt.Println(len(result), "sums:", result[:3], "...", int(result[rows-1]))
	}
	return err
}

func run() error {
	connection, err := grpc.Dial(os.Getenv("TENSORD_ADDRESS"), grpc.WithInsecure())
	if err != nil {
		return err
	}
	defer connection.Close()

	route := make([]byte, 8)
	if _, err := rand.Read(route); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	ctx = metadata.AppendToOutgoingContext(ctx,
		"authorization", "Bearer "+os.Getenv("TENSORD_TOKEN"), "tensord-route", hex.EncodeToString(route))

	client := pb.NewTensorServiceClient(connection)
	opened, err := client.OpenSession(ctx, &pb.OpenSessionRequest{})
	if err != nil {
		return err
	}
	defer client.CloseSession(ctx, &pb.CloseSessionRequest{Session: opened.Session})
	return sumDoubledRows(ctx, session{client, opened.Session})
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
