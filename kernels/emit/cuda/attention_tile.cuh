// The products of attention, for one tile: a block's own lines, by a run of the other side's. Each
// thread keeps kOwn by kOther of the tile in registers. Operands pass through shared memory in
// steps, so lines may have any length.

using Real = Either<kIsSame<Element, f64>, f64, f32>;

constexpr int kDown = kThreads / kAcross;
constexpr int kOwnLines = kOwn * kDown;
constexpr int kOther = kOtherLines / kAcross;
constexpr int kWidth = kColumns * kAcross;
// What one instruction loads from shared memory, and one step brings there.
constexpr int kPacket = 16 / sizeof(Real);
constexpr int kStep = 8 * kPacket;
// A thread's columns of the output come in runs of neighbours.
constexpr int kRun = kColumns < kPacket ? kColumns : kPacket;
constexpr int kCarriedLines = kOtherLines * kStep / kWidth;

// Threads take lines in turns, so that neighbours read different banks.
DEVICE int Own(int i) { return i * kDown + threadIdx.x / kAcross; }
DEVICE int Other(int j) { return j * kAcross + threadIdx.x % kAcross; }
DEVICE int Column(int c) { return Other(c / kRun) * kRun + c % kRun; }

// How many of `left` fit in a tile's side of `most`.
DEVICE int Fill(i64 left, int most) { return int(Lesser<i64>(left, most)); }

template <typename T>
struct Matrix {
  DEVICE T& operator()(i64 line, i64 at) const { return data[line * line_stride + at * stride]; }
  DEVICE Matrix From(i64 line, i64 at = 0) const {
    return {data + line * line_stride + at * stride, line_stride, stride};
  }

  T* data;
  i64 line_stride;
  i64 stride;
};

template <int kLength>
struct alignas(kLength * sizeof(Real)) Strip {
  Real at[kLength];
};

// In shared memory. One strip of padding spreads the lines over the banks.
template <int kLines, int kLength, int kStrip = kPacket>
struct Panel {
  DEVICE Real& operator()(int line, int at) { return strips[line][at / kStrip].at[at % kStrip]; }

  Strip<kStrip> strips[kLines][kLength / kStrip + 1];
};

// A thread's share of a panel, on its way there. Zeros stand for what lies past the matrix.
template <int kLines, int kLength>
class Fetched {
 public:
  DEVICE Fetched(const Matrix<Element>& matrix, int lines, int length) {
    i64 offset = Line(0) * matrix.line_stride + At() * matrix.stride;
    const int mine = At() < length ? lines - Line(0) : 0;
    UNROLL for (int i = 0; i < kLines / kGap; ++i) {
      values_[i] = i * kGap < mine ? matrix.data[offset] : Element{};
      offset += kGap * matrix.line_stride;
    }
  }

  template <int kStrip>
  DEVICE void Publish(Panel<kLines, kLength, kStrip>& panel) const {
    UNROLL for (int i = 0; i < kLines / kGap; ++i) panel(Line(i), At()) = Convert<Real>(values_[i]);
  }

 private:
  static constexpr int kGap = kThreads / kLength;
  static DEVICE int Line(int i) { return i * kGap + threadIdx.x / kLength; }
  static DEVICE int At() { return threadIdx.x % kLength; }

  Element values_[kLines / kGap];
};

using Scores = Real[kOwn][kOther];
using Sums = Real[kOwn][kColumns];

struct Panels {
  // Adds the product of each own line and each other line.
  DEVICE void Compare(const Matrix<Element>& own_lines, int own_count,
                      const Matrix<Element>& other_lines, int other_count, i64 depth,
                      Scores& scores) {
    ROLLED for (i64 first = 0; first < depth; first += kStep) {
      const int length = Fill(depth - first, kStep);
      const Fetched<kOwnLines, kStep> next_own(own_lines.From(0, first), own_count, length);
      const Fetched<kOtherLines, kStep> next_other(other_lines.From(0, first), other_count, length);
      __syncthreads();
      next_own.Publish(own);
      next_other.Publish(other);
      __syncthreads();
      ROLLED for (int strip = 0; strip * kPacket < length; ++strip) {
        Strip<kPacket> right[kOther];
        UNROLL for (int j = 0; j < kOther; ++j) right[j] = other.strips[Other(j)][strip];
        UNROLL for (int i = 0; i < kOwn; ++i) {
          const Strip<kPacket> left = own.strips[Own(i)][strip];
          UNROLL for (int k = 0; k < kPacket * kOther; ++k) {
            Real& score = scores[i][k % kOther];
            score = fma(left.at[k / kOther], right[k % kOther].at[k / kOther], score);
          }
        }
      }
    }
  }

  // Adds `count` lines of `width` to each own line's sums, times its `factors`. Call Compare
  // between two of these.
  DEVICE void Carry(const Scores& factors, const Matrix<Element>& lines, int count, int width,
                    Sums& sums) {
    UNROLL for (int i = 0; i < kOwn; ++i) {
      UNROLL for (int j = 0; j < kOther; ++j) weights(Own(i), Other(j)) = factors[i][j];
    }
    ROLLED for (int first = 0; first < count; first += kCarriedLines) {
      const Fetched<kCarriedLines, kWidth> next(lines.From(first), count - first, width);
      __syncthreads();
      next.Publish(carried);
      __syncthreads();
      ROLLED for (int line = 0; line < Fill(count - first, kCarriedLines); line += kPacket) {
        Strip<kRun> right[kPacket][kColumns / kRun];
        UNROLL for (int k = 0; k < kPacket; ++k) {
          UNROLL for (int run = 0; run < kColumns / kRun; ++run) {
            right[k][run] = carried.strips[line + k][Other(run)];
          }
        }
        UNROLL for (int i = 0; i < kOwn; ++i) {
          const Strip<kPacket> left = weights.strips[Own(i)][u32(first + line) / kPacket];
          UNROLL for (int k = 0; k < kPacket; ++k) {
            UNROLL for (int c = 0; c < kColumns; ++c) {
              sums[i][c] = fma(left.at[k], right[k][c / kRun].at[c % kRun], sums[i][c]);
            }
          }
        }
      }
    }
  }

  Panel<kOwnLines, kStep> own;
  Panel<kOtherLines, kStep> other;
  Panel<kOwnLines, kOtherLines> weights;
  Panel<kCarriedLines, kWidth, kRun> carried;
};
