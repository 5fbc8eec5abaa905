// GatesForm::kResult. One more block than those that take tiles checks the wires.

// Asks for a table in the first-level cache.
DEVICE void Prefetch(const void* table, int bytes) {
#ifdef __CUDA_ARCH__
  constexpr int kSector = 32;
  ROLLED for (int at = ThreadInBlock() * kSector; at < bytes; at += ThreadsInBlock() * kSector) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(static_cast<const char*>(table) + at));
  }
#endif
}

struct Step : Network {
  // Whether each block has a multiprocessor to itself, so that nothing hides its waits.
  Count alone;
};

extern "C" __global__ void __launch_bounds__(kThreads, 2) gates(const __grid_constant__ Step a) {
  if (a.alone) {
    Prefetch(a.Table<void>(kWires), a.wires * sizeof(Wires));
    Prefetch(a.Table<void>(kCoefficients), a.gates * sizeof(Coefficients));
  }
  if (blockIdx.x == a.blocks) return ReportStrayWires(a);
  ROLLED for (Index index = blockIdx.x; index < Index(a.tiles); index += Index(a.blocks)) {
    const Tile tile(a, index);
    tile.ReadState();
    tile.Perceive();
    Run(tile.Update());
    tile.Drain(tile.outputs(), a.outputs, [&](int row, Index cell, Element value) {
      const Index at = cell * a.outputs + row;
      a.output()[at] = a.Rests(cell) ? a.Table<Element>(kState)[at] : value;
    });
    __syncthreads();
  }
}
