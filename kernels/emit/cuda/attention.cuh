// Skeleton::kAttention, as ir/attention.h describes it. A block owns some lines of the output and
// a piece of their columns, and walks the tiles of the other side in order, so no two blocks add to
// one element. The outer axes are the batch, and the inner ones those that the output adds up.

enum Form { kResult, kStatistics, kQueryGradient, kKeyGradient, kValueGradient, kMaskGradient };
enum Slot { kOut, kQuery, kKey, kCarried, kValue, kGradient, kNorms, kDelta, kMask = kOperands };

constexpr bool kOwnsKeys = kForm == kKeyGradient || kForm == kValueGradient;

struct Attention : Arguments {
  template <typename T>
  DEVICE Matrix<T> At(int slot, u64 matrix, u64 repeat = 0) const {
    return {static_cast<T*>(words[slot].address) + Locate(slot, matrix, repeat),
            matrices[slot].line_stride, matrices[slot].stride};
  }

  struct {
    i64 line_stride;
    i64 stride;
  } matrices[kSlots];
  i64 own_lines;
  i64 other_lines;
  i64 depth;
  i64 value_depth;
  i64 width;
  i64 causal;
  f64 scale;
  f64 gain;
  Divisor own_tiles;
};

// One matrix of the batch, as the block that owns its lines from `first_own` on sees it.
class Walker {
 public:
  DEVICE Walker(const Attention& a, Panels& panels, u64 matrix, u64 repeat, i64 first_own)
      : a_(a), panels_(panels), matrix_(matrix), repeat_(repeat), first_own_(first_own) {}

  DEVICE int own_count() const { return Fill(a_.own_lines - first_own_, kOwnLines); }
  DEVICE int other_count() const { return Fill(a_.other_lines - first_other_, kOtherLines); }
  // The other lines that causality leaves.
  DEVICE i64 begin() const { return a_.causal && kOwnsKeys ? first_own_ : 0; }
  DEVICE i64 end() const {
    return a_.causal && !kOwnsKeys ? Lesser(a_.other_lines, first_own_ + kOwnLines)
                                   : a_.other_lines;
  }

  // Moves to a tile, and tells the whole block whether any of it is seen.
  DEVICE bool Enter(i64 first_other) {
    first_other_ = first_other;
    const int reach = a_.causal ? Fill(first_query() - first_key(), kOtherLines) : kOtherLines;
    seen_ = 0;
    UNROLL for (int i = 0; i < kOwn; ++i) {
      UNROLL for (int j = 0; j < kOther; ++j) {
        const bool inside = Own(i) < own_count() && Other(j) < other_count();
        if (inside && Key(i, j) <= Query(i, j) + reach) seen_ |= Bit(i, j);
      }
    }
    if constexpr (kMasked) {
      const Matrix<Mask> mask = MaskOfTile();
      u32 hidden = 0;
      UNROLL for (int i = 0; i < kOwn; ++i) {
        UNROLL for (int j = 0; j < kOther; ++j) {
          const Mask entry = Sees(i, j) ? mask(i, j) : Mask{};
          if (Convert<Real>(entry) == (kIsSame<Mask, boolean> ? 0 : Lowest<Real>())) {
            hidden |= Bit(i, j);
          }
        }
      }
      seen_ &= ~hidden;
      return __syncthreads_or(seen_ != 0);
    } else {
      return true;
    }
  }

  // These take a tile of zeros.
  DEVICE void Score(Scores& scores) const {
    Compare(kQuery, kKey, a_.depth, scores);
    UNROLL for (int i = 0; i < kOwn; ++i) {
      UNROLL for (int j = 0; j < kOther; ++j) {
        Real bias = 0;
        if constexpr (!kIsSame<Mask, boolean>) {
          bias = Convert<Real>(Sees(i, j) ? MaskOfTile()(i, j) : Mask{});
        }
        scores[i][j] = Sees(i, j) ? fma(scores[i][j], Real(a_.scale), bias) : Lowest<Real>();
      }
    }
  }

  // The weights for the value's gradient, and the slopes for any other.
  DEVICE void Differentiate(Scores& factors) const {
    Score(factors);
    const Matrix<Real> norms = Operand<Real>(kNorms);
    UNROLL for (int i = 0; i < kOwn; ++i) {
      UNROLL for (int j = 0; j < kOther; ++j) {
        const i64 query = NearestQuery(i, j);
        factors[i][j] = exp(factors[i][j] - norms(query, 0)) * norms(query, 1);
      }
    }
    if constexpr (kForm != kValueGradient) {
      Scores pulls = {};
      Compare(kGradient, kValue, a_.value_depth, pulls);
      const Matrix<Real> delta = Operand<Real>(kDelta);
      UNROLL for (int i = 0; i < kOwn; ++i) {
        UNROLL for (int j = 0; j < kOther; ++j) {
          factors[i][j] *= pulls[i][j] - delta(NearestQuery(i, j), 0);
        }
      }
    }
  }

  DEVICE void Carry(const Scores& factors, i64 first_column, Sums& sums) const {
    panels_.Carry(factors, Operand<Element>(kCarried).From(first_other_, first_column),
                  other_count(), Fill(a_.width - first_column, kWidth), sums);
  }

 private:
  static DEVICE u32 Bit(int i, int j) { return 1U << (i * kOther + j); }
  static DEVICE int Query(int i, int j) { return kOwnsKeys ? Other(j) : Own(i); }
  static DEVICE int Key(int i, int j) { return kOwnsKeys ? Own(i) : Other(j); }

  DEVICE bool Sees(int i, int j) const { return (seen_ & Bit(i, j)) != 0; }
  DEVICE i64 first_query() const { return kOwnsKeys ? first_other_ : first_own_; }
  DEVICE i64 first_key() const { return kOwnsKeys ? first_own_ : first_other_; }
  // Past the end a score is -inf, which any query's statistics turn into 0.
  DEVICE i64 NearestQuery(int i, int j) const {
    return first_query() + Lesser(Query(i, j), (kOwnsKeys ? other_count() : own_count()) - 1);
  }

  template <typename T>
  DEVICE Matrix<T> Operand(int slot) const {
    return a_.At<T>(slot, matrix_, repeat_);
  }

  // This thread's entries, placed as its scores are.
  DEVICE Matrix<Mask> MaskOfTile() const {
    const Matrix<Mask> mask =
        Operand<Mask>(kMask).From(first_query() + Query(0, 0), first_key() + Key(0, 0));
    return {mask.data, kDown * (kOwnsKeys ? mask.stride : mask.line_stride),
            kAcross * (kOwnsKeys ? mask.line_stride : mask.stride)};
  }

  DEVICE void Compare(int of_queries, int of_keys, i64 depth, Scores& scores) const {
    const Matrix<Element> own = Operand<Element>(kOwnsKeys ? of_keys : of_queries);
    const Matrix<Element> other = Operand<Element>(kOwnsKeys ? of_queries : of_keys);
    panels_.Compare(own.From(first_own_), own_count(), other.From(first_other_), other_count(),
                    depth, scores);
  }

  const Attention& a_;
  Panels& panels_;
  u64 matrix_;
  u64 repeat_;
  i64 first_own_;
  i64 first_other_;
  u32 seen_;
};

// The softmax of a row that comes in tiles. What was added up under a lower peak fades.
class RunningSoftmax {
 public:
  // Turns a thread's scores into weights that lack only the scaling.
  DEVICE void Absorb(Real (&scores)[kOther], Real (&sums)[kColumns]) {
    const Real earlier = peak_;
    UNROLL for (const Real score : scores) peak_ = fmax(peak_, score);
    UNROLL for (int gap = 1; gap < kAcross; gap *= 2) peak_ = fmax(peak_, Opposite(peak_, gap));
    const Real fade = exp(earlier - shift());
    total_ *= fade;
    UNROLL for (Real& sum : sums) sum *= fade;
    UNROLL for (Real& score : scores) {
      score = exp(score - shift());
      total_ += score;
    }
  }

  DEVICE Real shift() const { return peak_ == Lowest<Real>() ? 0 : peak_; }
  DEVICE Real Scaling() const {
    Real total = total_;
    UNROLL for (int gap = 1; gap < kAcross; gap *= 2) total += Opposite(total, gap);
    return total == 0 ? 0 : 1 / total;
  }

 private:
  static DEVICE Real Opposite(Real x, int gap) { return Shuffle(x, threadIdx.x ^ gap, kAcross); }

  Real peak_ = Lowest<Real>();
  // Of this thread's weights alone.
  Real total_ = 0;
};

DEVICE void MakeLines(const Attention& a, Panels& panels, u64 matrix, i64 first_own, i64 piece) {
  Walker walker(a, panels, matrix, 0, first_own);
  RunningSoftmax softmax[kOwn];
  Sums sums = {};
  ROLLED for (i64 first = walker.begin(); first < walker.end(); first += kOtherLines) {
    if (!walker.Enter(first)) continue;
    Scores factors = {};
    if constexpr (kForm <= kStatistics) {
      walker.Score(factors);
      UNROLL for (int i = 0; i < kOwn; ++i) softmax[i].Absorb(factors[i], sums[i]);
    } else {
      walker.Differentiate(factors);
    }
    if constexpr (kForm != kStatistics) walker.Carry(factors, piece * kWidth, sums);
  }

  const Matrix<Output> out = a.At<Output>(kOut, matrix).From(first_own, piece * kWidth);
  const int width = Fill(a.width - piece * kWidth, kWidth);
  UNROLL for (int i = 0; i < kOwn; ++i) {
    const Real scaling = kForm <= kStatistics ? softmax[i].Scaling() : Real(a.gain);
    UNROLL for (int c = 0; c < kColumns; ++c) {
      const Real statistic = c == 0 ? softmax[i].shift() : scaling;
      if (Own(i) < walker.own_count() && Column(c) < width) {
        out(Own(i), Column(c)) =
            Convert<Output>(kForm == kStatistics ? statistic : sums[i][c] * scaling);
      }
    }
  }
}

// The columns of the mask's gradient are the other lines, so a piece of them is one tile.
DEVICE void MakeTile(const Attention& a, Panels& panels, u64 matrix, i64 first_own, i64 piece) {
  const i64 first = piece * kOtherLines;
  Scores sums = {};
  ROLLED for (u64 repeat = 0; repeat < a.inner.size(); ++repeat) {
    Walker walker(a, panels, matrix, repeat, first_own);
    if (first >= walker.end() || !walker.Enter(first)) continue;
    Scores slopes = {};
    walker.Differentiate(slopes);
    UNROLL for (int i = 0; i < kOwn; ++i) {
      UNROLL for (int j = 0; j < kOther; ++j) sums[i][j] += slopes[i][j];
    }
  }

  const Matrix<Output> out = a.At<Output>(kOut, matrix).From(first_own, first);
  UNROLL for (int i = 0; i < kOwn; ++i) {
    UNROLL for (int j = 0; j < kOther; ++j) {
      if (first_own + Own(i) < a.own_lines && first + Other(j) < a.other_lines) {
        out(Own(i), Other(j)) = Convert<Output>(sums[i][j]);
      }
    }
  }
}

// Left to choose, ptxas fits a third block on a multiprocessor. The heavier kernels would spill for
// that, as would the gradients before sm_90, so they say that two will do.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
constexpr bool kIsTight = kForm > kStatistics;
#else
constexpr bool kIsTight = false;
#endif
constexpr int kLeastBlocks = kIsTight || kIsSame<Real, f64> || !kIsSame<Mask, boolean> ? 2 : 0;

extern "C" __global__ void __launch_bounds__(kThreads, kLeastBlocks) attention(const Attention a) {
  u64 matrix = BlockIndex();
  const i64 piece = a.pieces.Peel(matrix);
  const u64 turn = a.own_tiles.Peel(matrix);
  if (matrix >= a.outer.size()) return;
  // Those that causality leaves the most work start first.
  const i64 first_own = (kOwnsKeys ? turn : a.own_tiles.value - 1 - turn) * kOwnLines;
  __shared__ Panels panels;
  if constexpr (kForm == kMaskGradient) {
    MakeTile(a, panels, matrix, first_own, piece);
  } else {
    MakeLines(a, panels, matrix, first_own, piece);
  }
}
