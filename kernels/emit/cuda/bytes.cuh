// What the kernels of Skeleton::kBytes share. Whether an operand is a scalar is an argument here,
// so one text serves every call.

#define PORTABLE DEVICE

#include "kernels/bytes/checks.h"
#include "kernels/bytes/shift.h"

namespace bytes = tensord::kernels::bytes;
using bytes::Int;

// As divide_bytes.cc writes it.
struct Ranges {
  template <typename T>
  DEVICE T Read(bytes::Operand operand, Int index) const {
    if (strides[operand] < 0) return T(words[operand]);
    return reinterpret_cast<const T*>(words[operand])[index * strides[operand]];
  }

  DEVICE bytes::Range operator[](Int index) const {
    return {{Read<Int>(bytes::kFirstOffset, index), Read<Int>(bytes::kSecondOffset, index)},
            Read<Int>(bytes::kCount, index)};
  }

  DEVICE const u8* buffer(int side) const { return reinterpret_cast<const u8*>(words[side]); }

  DEVICE void Fail(bytes::Word report) const {
    if (report != 0) atomicMax(slot, report);
  }

  char* scratch;
  u8* output;
  u64 words[bytes::kOperands];
  bytes::Word* slot;
  bytes::Job job;
  // -1 for a scalar.
  Int strides[bytes::kOperands];
  // How many share what one cannot do alone. Each kind of kernel says of what.
  Int helpers;
};

// Where the threads of a block that differ only in x are a team.
DEVICE Int TeamIndex() { return Int(blockIdx.x) * blockDim.y + threadIdx.y; }
DEVICE Int TeamCount() { return Int(gridDim.x) * blockDim.y; }

// What a thread loads or stores at once.
constexpr int kChunk = 16;

struct alignas(kChunk) Chunk {
  template <typename T>
  DEVICE T At(int index) const {
    const int bit = index * 8 * sizeof(T);
    return BitCast<T>(Unsigned<sizeof(T)>((bit < 64 ? low : high) >> bit % 64));
  }

  static DEVICE Chunk Repeat(u8 byte) {
    const u64 word = byte * 0x0101010101010101ULL;
    return {word, word};
  }

  u64 low;
  u64 high;
};

// A chunk that starts `skew` bytes into two aligned ones. Until it is joined, nothing waits for
// their loads.
struct Straddle {
  DEVICE Chunk Join() const {
    const int bits = skew % 8 * 8;
    const auto join = [&](u64 low, u64 high) { return low >> bits | high << 1 << (63 - bits); };
    return skew < 8 ? Chunk{join(a.low, a.high), join(a.high, b.low)}
                    : Chunk{join(a.high, b.low), join(b.low, b.high)};
  }

  Chunk a;
  Chunk b;
  int skew;
};

// The chunk at any position of `size` bytes. It reads none outside those, and has 0 for them.
DEVICE Straddle Fetch(const u8* data, Int size, Int at) {
  const int skew = (u64(data) + at) % kChunk;
  const Int first = at - skew;
  Straddle fetched = {};
  if (first >= 0 && first + (skew == 0 ? 1 : 2) * kChunk <= size) {
    const Chunk* const aligned = reinterpret_cast<const Chunk*>(data + first);
    fetched.a = aligned[0];
    if (skew != 0) fetched.b = aligned[1];
    fetched.skew = skew;
  } else if (at < size) {
    UNROLL for (int i = 0; i < kChunk; ++i) {
      if (at + i < 0 || at + i >= size) continue;
      (i < 8 ? fetched.a.low : fetched.a.high) |= u64(data[at + i]) << i % 8 * 8;
    }
  }
  return fetched;
}
