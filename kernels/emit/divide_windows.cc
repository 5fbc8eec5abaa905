// Convolutions and poolings.
#include <algorithm>
#include <cstdlib>

#include "kernels/correlation.h"
#include "kernels/emit/divide.h"
#include "kernels/emit/space.h"
#include "kernels/ir/pooling.h"

namespace tensord::kernels::emit {
namespace {

// A kernel adds two positions, or a position and a mark of nowhere, and needs room for that.
constexpr int64_t kNarrowPositions = int64_t{1} << 27;
constexpr int64_t kNarrowOffsets = int64_t{1} << 30;

bool IsLong(const ir::Slide& slide) {
  return std::max({slide.image, slide.places * slide.stride, slide.taps * slide.dilation,
                   slide.padding}) > kNarrowPositions;
}

bool IsLarge(const ir::Shape& shape, const Argument& argument) {
  int64_t reach = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    reach += (shape[axis] - 1) * std::abs((*argument.strides)[axis]);
  }
  return std::max(reach, ir::ElementCount(shape)) > kNarrowOffsets;
}

// As in convolve_tiles.cuh.
constexpr int64_t kOwners = 16;
constexpr int64_t kLongestStep = 16;
// A tile of 32 channels that has fewer would lose to a thread for each element.
constexpr int64_t kFewestTiledChannels = 8;
constexpr int64_t kResidentTiles = 2;
// In terms of a sum. A float32 running sum that is much longer loses digits.
constexpr int64_t kFewestTerms = 128;
constexpr int64_t kLongestPiece = 1 << 16;
// No more partial sums are stored for the sake of those digits.
constexpr int64_t kMostPartialSums = 1 << 24;

bool NeedsWideIndices(const ir::Kernel& kernel, const Geometry& geometry) {
  const auto sizes = ir::FromParameters<ir::Convolution>(geometry.parameters);
  bool wide = IsLong(sizes.y) || IsLong(sizes.x);
  for (int tensor = 0, operand = 0; tensor < 3; ++tensor) {
    wide |= IsLarge(ShapeOf(sizes, static_cast<ir::ConvolutionForm>(tensor)),
                    tensor == kernel.form ? geometry.output : geometry.operands[operand++]);
  }
  return wide;
}

class ConvolutionDivider {
 public:
  ConvolutionDivider(const ir::Kernel& kernel, const Geometry& geometry, const Target& target)
      : whole_(kernel, geometry),
        space_(geometry, {}, {}),
        multiprocessors_(target.multiprocessors),
        size_(ir::ElementCount(geometry.shape)),
        sum_bytes_(std::max(SizeOf(kernel.operands[0].dtype), 4)) {
    const ir::Slide y = whole_.y.Widest();
    const ir::Slide x = whole_.x.Widest();
    const int64_t windows = whole_.batch * y.places * x.places;
    const int64_t taps = whole_.inputs * y.taps * x.taps;
    lines_ = whole_.finds_filters ? taps : windows;
    depth_ = whole_.finds_filters ? windows : taps;
    recipe_.form = space_.FormFor(Method::kConvolveTiles);
    recipe_.form.wide =
        NeedsWideIndices(kernel, geometry) ||
        whole_.phases() > kNarrowOffsets / (lines_ * whole_.groups * whole_.outputs);
  }

  Recipe Divide() && {
    if (whole_.has_gaps()) AddPass(kPieces, BlocksFor(size_), 0);
    // One thread would take too long over a long sum, unless there are enough to fill the GPU.
    const bool suits_threads =
        whole_.finds_filters || depth_ <= 8 * kFewestTerms ||
        (size_ >= 4 * multiprocessors_ * kThreads && depth_ <= kLongestPiece);
    whole_.outputs < kFewestTiledChannels&& suits_threads ? AddDirect() : AddTiles();
    if (pieces_ > 1) {
      recipe_.scratch_bytes = pieces_ * size_ * sum_bytes_;
      AddPass(kPieces, BlocksFor(size_), pieces_);
    }
    return std::move(recipe_);
  }

 private:
  enum Entry { kSums, kPieces };

  // Into as many pieces as let `teams` fill the `room` that the GPU has.
  void CutSums(int64_t teams, int64_t room, int64_t shortest) {
    const int64_t for_digits = std::min(CeilDiv(depth_, kLongestPiece), kMostPartialSums / size_);
    // Phases have sums of different lengths, and gaps have none.
    const bool is_phased = whole_.y.period > 1 || whole_.x.period > 1;
    const int64_t wanted = is_phased ? 1 : std::max<int64_t>({room / teams, for_digits, 1});
    piece_length_ = std::max(RoundUp(CeilDiv(depth_, wanted), kLongestStep), shortest);
    pieces_ = CeilDiv(depth_, piece_length_);
  }

  void AddDirect() {
    recipe_.form.method = Method::kConvolveDirect;
    // Nine divides the taps of the commonest filters.
    const int own = recipe_.form.packets = whole_.finds_filters ? 9 : 4;
    const int64_t channels = whole_.groups * whole_.outputs;
    const int64_t bands = CeilDiv(whole_.finds_filters ? lines_ : whole_.y.Widest().places, own);
    Blocks blocks{};
    if (whole_.finds_filters) {
      constexpr int64_t kWarps = kThreads / kWarp;
      CutSums(channels * bands, kResidentWarps * multiprocessors_, 8 * kWarp);
      blocks = {CeilDiv(channels * bands, kWarps) * pieces_, kWarp, kWarps};
    } else {
      blocks = BlocksFor(whole_.batch * channels * bands * whole_.x.Widest().places);
      blocks.count *= whole_.phases();
    }
    AddDivisor(AddPass(kSums, blocks, pieces_), recipe_.form, bands);
  }

  // The largest tiles that the channels fill, and of which there are enough.
  void AddTiles() {
    struct Own {
      int lines;
      int channels;
    };
    int64_t line_tiles = 0;
    int64_t channel_tiles = 0;
    int64_t blocks = 0;
    for (const Own own : {Own{8, 8}, Own{8, 4}, Own{4, 2}}) {
      recipe_.form.packets = own.lines;
      recipe_.form.packet_length = own.channels;
      line_tiles = CeilDiv(lines_, own.lines * kOwners);
      channel_tiles = CeilDiv(whole_.outputs, own.channels * kOwners);
      const int64_t tiles = line_tiles * channel_tiles * whole_.groups * whole_.phases();
      CutSums(tiles, kResidentTiles * multiprocessors_, kFewestTerms);
      blocks = tiles * pieces_;
      const bool fits_registers = own.lines * own.channels * sum_bytes_ <= 256;
      const bool is_filled = 4 * whole_.outputs >= 3 * channel_tiles * own.channels * kOwners &&
                             2 * lines_ > own.lines * kOwners;
      if (fits_registers && is_filled && blocks >= multiprocessors_) break;
    }
    Pass& pass = AddPass(kSums, {blocks, kThreads}, pieces_);
    AddDivisor(pass, recipe_.form, channel_tiles);
    AddDivisor(pass, recipe_.form, line_tiles);
  }

  // With the constants of `Correlation` in correlation.cuh.
  Pass& AddPass(Entry entry, Blocks blocks, int64_t pieces) {
    const Form& form = recipe_.form;
    Pass& pass = recipe_.passes.emplace_back(space_.MakePass(form, entry, blocks, pieces));
    AddConstants(pass, {whole_.batch});
    for (const int64_t count : {whole_.groups, whole_.inputs, whole_.outputs}) {
      AddDivisor(pass, form, count);
    }
    for (const PhasedSlide& slide : {whole_.y, whole_.x}) {
      AddConstants(pass, {slide.image, slide.places, slide.taps, slide.stride, slide.dilation,
                          slide.padding});
      AddDivisor(pass, form, slide.phases);
      AddDivisor(pass, form, slide.period);
      AddConstants(pass, {slide.lead, slide.skew});
      AddDivisor(pass, form, slide.Widest().places);
    }
    for (const GroupedTensor& tensor : {whole_.source, whole_.filters, whole_.target}) {
      AddConstants(pass, {tensor.outer, tensor.group, tensor.channel, tensor.y, tensor.x});
    }
    AddConstants(pass, {size_, piece_length_});
    return pass;
  }

  const Correlation whole_;
  const Space space_;
  const int64_t multiprocessors_;
  // Of the output.
  const int64_t size_;
  const int sum_bytes_;
  // Of the product, for one phase of one group.
  int64_t lines_;
  int64_t depth_;
  int64_t pieces_ = 1;
  int64_t piece_length_ = 0;
  Recipe recipe_;
};

}  // namespace

Recipe DivideConvolution(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  return ConvolutionDivider(kernel, geometry, target).Divide();
}

Recipe DividePooling(const ir::Kernel& kernel, const Geometry& geometry) {
  constexpr int64_t kTapsInTurn = 4;
  const auto [planes, y, x] = ir::FromParameters<ir::Pooling>(geometry.parameters);
  const bool makes_images = MakesImages(static_cast<ir::PoolingForm>(kernel.form));
  const ir::Shape operand_shape =
      makes_images ? ir::Shape{planes, y.places, x.places} : ir::Shape{planes, y.image, x.image};
  const int64_t size = ir::ElementCount(geometry.shape);
  const Space space(geometry, {}, {});
  Recipe recipe;
  Form& form = recipe.form = space.FormFor(Method::kPool);
  form.wide = IsLong(y) || IsLong(x) || size > kNarrowOffsets;
  for (const Argument& operand : geometry.operands) form.wide |= IsLarge(operand_shape, operand);

  const int64_t width =
      makes_images ? 1 : PowerOfTwo(CeilDiv(std::min(x.taps, x.image), kTapsInTurn), kThreads);
  const int64_t height = TeamsPerBlock(width, size);
  Pass& pass =
      recipe.passes.emplace_back(space.MakePass(form, 0, {CeilDiv(size, height), width, height}));
  AddConstants(pass, {size});
  for (const ir::Slide& slide : {y, x}) {
    AddConstants(pass, {slide.image, slide.places, slide.taps});
    AddDivisor(pass, form, slide.stride);
    AddConstants(pass, {slide.padding});
    AddDivisor(pass, form, makes_images ? slide.image : slide.places);
  }
  for (const Argument& operand : geometry.operands) {
    const ir::Strides& strides = *operand.strides;
    AddConstants(pass, {strides[0], strides[1], strides[2]});
  }
  return recipe;
}

}  // namespace tensord::kernels::emit
