// Skeleton::kMatmul. A block takes a square of the result and a piece of k, through shared memory,
// and each thread keeps 4 by 4 sums in registers. The outer axes are the batch.

const u32 kOwn = 4;
const u32 kOwners = kSquare / kOwn;
// A running sum of millions of float32 terms is off by a percent, so runs of them add up as a sum
// does.
const u32 kRun = 4096;

// A line is a row of the left operand, or a column of the right.
struct Matrix {
  u64 lines;
  u64 line_stride;
  u64 depth_stride;
  Divisor squares;
};

OWN_ARGUMENTS {
  FIRST Matrix sides[2];
  u64 k;
  // A multiple of kDepth.
  u64 piece_length;
};

// One strip of padding spreads the stores of a transposing copy over the banks.
shared Strip panels[2][kDepth][kOwners + 1];

u64 Results() { return a.outer_size * sides[0].lines * sides[1].lines; }

// Each thread brings one strip of a square's lines, at one of the next kDepth places.
void Bring(int side, u64 matrix, u64 first_line, u64 first, u64 end) {
  // Neighbouring threads take neighbours in memory.
  const u32 thread = gl_LocalInvocationIndex;
  const bool deep = sides[side].depth_stride == 1;
  const u32 strip = deep ? thread / kDepth : thread % kOwners;
  const u32 depth = deep ? thread % kDepth : thread / kOwners;
  const u64 line = first_line + strip * kOwn;
  const u64 offset = LocateOuter(1 + side, matrix) + line * sides[side].line_stride +
                     (first + depth) * sides[side].depth_stride;
  Strip values = Strip(0);
  UNROLL for (u32 i = 0; i < kOwn; ++i) {
    const u64 address = a.words[1 + side] + (offset + i * sides[side].line_stride) * kElementBytes;
    if (line + i < sides[side].lines && first + depth < end) values[i] = ToTerm(LoadOutput(address));
  }
  panels[side][depth][strip] = values;
}

void matmul() {
  u64 matrix = BlockIndex();
  const u64 piece = Peel(a.pieces, matrix);
  const u64 first_column = Peel(sides[1].squares, matrix) * kSquare;
  const u64 first_row = Peel(sides[0].squares, matrix) * kSquare;
  if (matrix >= a.outer_size) return;
  const u32 y = gl_LocalInvocationIndex / kOwners;
  const u32 x = gl_LocalInvocationIndex % kOwners;
  const u64 row = first_row + y * kOwn;
  const u64 column = first_column + x * kOwn;
  const u64 end = min((piece + 1) * piece_length, k);

  State totals[kOwn * kOwn];
  UNROLL for (u32 i = 0; i < kOwn * kOwn; ++i) Start(totals[i]);
  ROLLED for (u64 run = piece * piece_length; run < end; run += kRun) {
    Strip sums[kOwn] = {Strip(0), Strip(0), Strip(0), Strip(0)};
    ROLLED for (u64 first = run; first < min(run + kRun, end); first += kDepth) {
      Bring(0, matrix, first_row, first, end);
      Bring(1, matrix, first_column, first, end);
      barrier();
      if (row < sides[0].lines && column < sides[1].lines) {
        DEPTH_LOOP for (u32 depth = 0; depth < kDepth; ++depth) {
          const Strip rows = panels[0][depth][y];
          const Strip columns = panels[1][depth][x];
          UNROLL for (u32 i = 0; i < kOwn; ++i) sums[i] = MultiplyAdd(Strip(rows[i]), columns, sums[i]);
        }
      }
      barrier();
    }
    UNROLL for (u32 i = 0; i < kOwn * kOwn; ++i) Absorb(totals[i], sums[i / kOwn][i % kOwn], 0);
  }

  ROLLED for (u32 i = 0; i < kOwn * kOwn; ++i) {
    State total = totals[0];
    // An index that is not constant would take the totals out of their registers.
    UNROLL for (u32 later = 1; later < kOwn * kOwn; ++later) totals[later - 1] = totals[later];
    if (row + i / kOwn >= sides[0].lines || column + i % kOwn >= sides[1].lines) continue;
    const u64 result = (matrix * sides[0].lines + row + i / kOwn) * sides[1].lines + column + i % kOwn;
    if (a.pieces.value == 1) {
      StoreAt(result, FromTerm(Result(total)));
    } else {
      Write8(a.scratch + 8 * (piece * Results() + result), Pack(total).xy);
    }
  }
}

void matmul_pieces() {
  const u64 result = ThreadIndex();
  if (result >= Results()) return;
  State total;
  Start(total);
  ROLLED for (u64 piece = 0; piece < a.pieces.value; ++piece) {
    total = MergePacked(total, uvec4(Read8(a.scratch + 8 * (piece * Results() + result)), 0, 0));
  }
  StoreAt(result, FromTerm(Result(total)));
}
