// A stack of products. A block takes a square of the result and a piece of k, through shared
// memory, and each thread keeps 4 by 4 sums in registers.

// Of the left or the right operand. A line is a row of the one, or a column of the other.
Term Fetch(int side, Index matrix, Index line, Index depth);
// In the output.
u64 PositionOf(Index matrix, Index row, Index column);

const u32 kOwn = 4;
const u32 kOwners = kSquare / kOwn;
// A running sum of millions of float32 terms is off by a percent, so runs of them add up as a sum
// does.
const u32 kRun = 4096;

struct Matrix {
  u64 lines;
  u64 line_stride;
  u64 depth_stride;
  Divisor squares;
};

ARGUMENTS OfMatmul {
  AFTER(0) Matrix sides[2];
  u64 k;
  // A multiple of kDepth.
  u64 piece_length;
};
const int kSkeletonWords = 14;

// One strip of padding spreads the stores of a transposing copy over the banks.
shared Strip panels[2][kDepth][kOwners + 1];

// On a device that kFlushes: some factor so far was so small that a product, or a bit of one, might
// be subnormal. The block then takes the slow way.
shared bool has_tiny;

u64 Results() { return a.outer_size * sides[0].lines * sides[1].lines; }

// Each thread brings one strip of a square's lines, at one of the next kDepth places.
void Bring(int side, Index matrix, Index first_line, Index first, Index end) {
  // Neighbouring threads take neighbours in memory.
  const u32 thread = gl_LocalInvocationIndex;
  const bool deep = sides[side].depth_stride == 1;
  const u32 strip = deep ? thread / kDepth : thread % kOwners;
  const u32 depth = deep ? thread % kDepth : thread / kOwners;
  const Index line = first_line + strip * kOwn;
  Strip values = Strip(0);
  UNROLL for (u32 i = 0; i < kOwn; ++i) {
    if (line + i < Index(sides[side].lines) && first + depth < end) {
      values[i] = Fetch(side, matrix, line + i, first + depth);
      if (kFlushes && Size(values[i]) - 1 < Size(Term(kTiny))) has_tiny = true;
    }
  }
  panels[side][depth][strip] = values;
}

void matmul() {
  Index matrix = Index(BlockIndex());
  const Index piece = Peel(a.pieces, matrix);
  const Index first_column = Peel(sides[1].squares, matrix) * kSquare;
  const Index first_row = Peel(sides[0].squares, matrix) * kSquare;
  if (matrix >= a.outer_size) return;
  const u32 y = gl_LocalInvocationIndex / kOwners;
  const u32 x = gl_LocalInvocationIndex % kOwners;
  const Index row = first_row + y * kOwn;
  const Index column = first_column + x * kOwn;
  const Index end = Index(min((piece + 1) * piece_length, k));

  if (kFlushes) {
    has_tiny = false;
    barrier();
  }
  State totals[kOwn * kOwn];
  UNROLL for (u32 i = 0; i < kOwn * kOwn; ++i) Start(totals[i]);
  ROLLED for (Index run = piece * Index(piece_length); run < end; run += kRun) {
    Strip sums[kOwn] = {Strip(0), Strip(0), Strip(0), Strip(0)};
    ROLLED for (Index first = run; first < min(run + kRun, end); first += kDepth) {
      Bring(0, matrix, first_row, first, end);
      Bring(1, matrix, first_column, first, end);
      barrier();
      if (kFlushes && has_tiny) {
        ROLLED for (u32 depth = 0; depth < kDepth; ++depth) {
          const Strip rows = panels[0][depth][y];
          const Strip columns = panels[1][depth][x];
          UNROLL for (u32 i = 0; i < kOwn * kOwn; ++i) {
            sums[i / kOwn][i % kOwn] =
                Add(Multiply(rows[i / kOwn], columns[i % kOwn]), sums[i / kOwn][i % kOwn]);
          }
        }
      } else if (row < sides[0].lines && column < sides[1].lines) {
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
    const u64 result = PositionOf(matrix, row + i / kOwn, column + i % kOwn);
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
