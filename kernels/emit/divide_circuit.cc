// A circuit: a block for each tile of the packed grids, and a pass for as many steps as the tiles'
// halos allow. Grids that fit in a block have no halo, and take one pass.
#include <algorithm>

#include "kernels/emit/divide.h"
#include "kernels/emit/space.h"
#include "kernels/ir/circuit.h"
#include "kernels/ir/windows.h"

namespace tensord::kernels::emit {
namespace {

// Every GPU has so much shared memory, and a block keeps two copies of its tile there.
constexpr int64_t kSharedWords = (48 << 10) / sizeof(uint32_t) / 2;
constexpr int64_t kMostTileWords = 512;
// A block takes several small grids, up to so many words.
constexpr int64_t kFewTileWords = 128;
constexpr int64_t kNarrowestTile = 8;

// A side of the grids, in rows or in words.
struct TiledSide {
  // It has no halo if it fits.
  TiledSide(int64_t size, int64_t room, int64_t wanted_halo)
      : size(size),
        halo(size <= room ? 0 : wanted_halo),
        tiles(CeilDiv(size, room - 2 * halo)),
        length(CeilDiv(size, tiles) + 2 * halo) {}

  int64_t size;
  int64_t halo;
  int64_t tiles;
  // Of a tile, with its halo.
  int64_t length;
};

// The kernels find their places themselves, with indices of one width.
Form FormOf(const Space& space, Method method) {
  Form form = space.FormFor(method);
  form.wide = true;
  return form;
}

Recipe DividePacking(const Space& space, const ir::Cells& cells, bool packs) {
  Recipe recipe;
  recipe.form = FormOf(space, Method::kCircuitPacking);
  const int64_t words = cells.channels * cells.batch * cells.height * RowWords(cells);
  const int64_t warps = TeamsPerBlock(kWarp, words);
  Pass& pass = recipe.passes.emplace_back(
      space.MakePass(recipe.form, packs ? 0 : 1, {CeilDiv(words, warps), kWarp, warps}));
  AddConstants(pass, {cells.width, words});
  AddDivisor(pass, recipe.form, RowWords(cells));
  return recipe;
}

Recipe DivideSteps(const Space& space, const ir::CircuitRun& run, const Target& target) {
  const ir::Cells& cells = run.cells;
  Recipe recipe;
  Form& form = recipe.form = FormOf(space, Method::kCircuitSteps);
  form.circuit = MapToTables(run.circuit);
  const int64_t room = std::min(kSharedWords / cells.channels - 1, kMostTileWords);
  form.tile_words = static_cast<int>(room);

  // A halo has a word's worth of cells, even where it wraps to a row's short last word.
  const bool wraps_short = cells.periodic != 0 && cells.width % ir::kWordCells != 0;
  const TiledSide x(RowWords(cells), std::max(room / cells.height, kNarrowestTile),
                    wraps_short ? 2 : 1);
  const int64_t most_steps = x.halo > 0 ? std::min<int64_t>(run.steps, ir::kWordCells) : run.steps;
  // A deep halo saves passes, and costs nothing until the blocks fill the GPU.
  const int64_t words = cells.batch * cells.height * x.size;
  const int64_t rows = room / x.length;
  const int64_t deepest = rows / (words > room * target.multiprocessors ? 8 : 4);
  const TiledSide y(cells.height, rows, std::min(deepest, most_steps));
  const int64_t tile = x.length * y.length;
  const int64_t grids =
      x.tiles * y.tiles > 1
          ? 1
          : std::clamp<int64_t>(std::min(kFewTileWords, room) / tile, 1, cells.batch);

  const int64_t steps = y.halo > 0 ? y.halo : most_steps;
  const int64_t passes = CeilDiv(run.steps, steps);
  for (int64_t i = 0; i < passes; ++i) {
    Pass& pass = recipe.passes.emplace_back(
        space.MakePass(form, 0, {CeilDiv(cells.batch, grids) * x.tiles * y.tiles, grids * tile}));
    for (const TiledSide& side : {x, y}) {
      for (const int64_t value : {side.size, side.length, side.tiles})
        AddDivisor(pass, form, value);
      AddConstants(pass, {side.halo});
    }
    AddConstants(pass, {cells.batch, grids, cells.width, LastBit(cells), cells.periodic,
                        cells.chance, run.first_step, run.steps, i * steps,
                        std::min(steps, run.steps - i * steps), passes - 1 - i});
  }
  if (passes > 1) recipe.scratch_bytes = cells.channels * words * int64_t{sizeof(uint32_t)};
  return recipe;
}

}  // namespace

Recipe DivideCircuit(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  const Space space(geometry, {}, {});
  const ir::CircuitForm form{kernel.form};
  if (form == ir::CircuitForm::kSteps) {
    return DivideSteps(space, ir::CircuitRun::From(geometry.parameters), target);
  }
  return DividePacking(space, ir::FromParameters<ir::Cells>(geometry.parameters),
                       form == ir::CircuitForm::kPack);
}

}  // namespace tensord::kernels::emit
