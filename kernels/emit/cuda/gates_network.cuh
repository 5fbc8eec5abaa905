// What a launch of Skeleton::kGates is told, as divide_gates.cc writes it, and how it reads that.

// As in ir/gates.h.
enum Operand { kState, kCoefficients, kWires, kKey, kStep, kGradient };
constexpr int kWindowCells = 9;
constexpr int kWindowCentre = 4;

// A constant that is small.
struct Count {
  DEVICE operator int() const { return int(word); }

  u64 word;
};

template <typename T, int kLength>
struct alignas(kLength * sizeof(T) < 16 ? kLength * sizeof(T) : 16) Vector {
  // From an address with any alignment that a T may have.
  static DEVICE Vector Gather(const T* address) {
    Vector vector;
    UNROLL for (int i = 0; i < kLength; ++i) vector[i] = __ldg(address + i);
    return vector;
  }

  DEVICE T& operator[](int i) { return at[i]; }
  DEVICE T operator[](int i) const { return at[i]; }

  T at[kLength];
};

using Coefficients = Vector<Element, 4>;
using Wires = Vector<u32, 2>;

struct Gate {
  Coefficients c;
  Wires wires;
};

struct Layer {
  u16 inputs;
  u16 gates;
  // The row of its first output, among those of the team that runs it.
  int row;
  int first_wire;
  int first_gate;
};

// The perception or the update.
struct Part {
  DEVICE bool empty() const { return first == end; }

  // Layers.
  Count first;
  Count end;
  // The gradients that a layer sends down its wires start at one of these rows, in turn.
  Count sent[2];
};

constexpr Index kOutside = ~Index(0);

struct Network : Arguments {
  template <typename T>
  DEVICE const T* Table(Operand operand) const {
    return static_cast<const T*>(words[1 + operand].address);
  }
  DEVICE Element* output() const { return static_cast<Element*>(words[0].address); }

  DEVICE Gate Load(u32 wire_row, u32 gate_row) const {
    const Element* const c = Table<Element>(kCoefficients) + u64(gate_row) * 4;
    const u32* const wires = Table<u32>(kWires) + u64(wire_row) * 2;
    const u32 misalignment = u32(words[1 + kCoefficients].bits) % alignof(Coefficients) |
                             u32(words[1 + kWires].bits) % alignof(Wires);
    if (misalignment != 0) return {Coefficients::Gather(c), Wires::Gather(wires)};
    return {*reinterpret_cast<const Coefficients*>(c), *reinterpret_cast<const Wires*>(wires)};
  }

  // The cell at a position of this one's window, or kOutside.
  DEVICE Index Neighbour(Index cell, int position) const {
    Index rest = cell;
    bool beyond = false;
    const auto move = [&](const Divisor& axis, int step) {
      const Index side = Index(axis.value);
      const Index from = axis.Peel(rest);
      const Index to = from + step;
      beyond |= to >= side;
      return (to < side ? to : step < 0 ? side - 1 : 0) - from;
    };
    cell += move(width, position % 3 - 1);
    cell += move(height, position / 3 - 1) * Index(width.value);
    return beyond && !periodic ? kOutside : cell;
  }

  // Whether the cell keeps its state in this step.
  DEVICE bool Rests(Index cell) const {
    if (chance >= 1 << kChanceBits) return false;
    const u64 key = kKeyInBuffer ? *Table<u64>(kKey) : words[1 + kKey].bits;
    return Philox(key, words[1 + kStep].bits * cells + cell) >> (64 - kChanceBits) >= chance;
  }

  u64 cells;
  Divisor height;
  Divisor width;
  Divisor channels;
  Count periodic;
  Count chance;
  Divisor kernels;
  Count features;
  Count outputs;
  Count wires;
  Count gates;
  Count perception_gates;
  Part perception;
  Part update;

  u64 tiles;
  u64 blocks;
  // For the perception: how many workers a team has, and how many rows.
  Count team_shift;
  Count team_rows;
  // The features follow the windows.
  Count window_row;
  Count window_gradient_row;
  Count rows;

  // Where things start in the scratch memory, after any rows.
  u64 places_offset;
  u64 spans_offset;
  u64 sums_offset;
  u64 window_gradients_offset;

  Layer layers[kLayers];
};

DEVICE int ThreadInBlock() { return threadIdx.y * blockDim.x + threadIdx.x; }
DEVICE int ThreadsInBlock() { return blockDim.y * blockDim.x; }

// The work of one block. Of the first layer with stray wires, it reports the greatest.
DEVICE void ReportStrayWires(const Network& a) {
  int first = kLayers;
  u32 greatest = 0;
  int layer = 0;
  for (int i = ThreadInBlock(); i < a.wires; i += ThreadsInBlock()) {
    const Wires wires = Wires::Gather(a.Table<u32>(kWires) + 2 * i);
    while (i >= a.layers[layer].first_wire + a.layers[layer].gates) ++layer;
    const u32 wire = Maximum(wires[0], wires[1]);
    if (wire < a.layers[layer].inputs || layer > first) continue;
    first = layer;
    greatest = Maximum(greatest, wire);
  }
  if (!__syncthreads_or(first < kLayers)) return;
  for (layer = 0; !__syncthreads_or(first == layer);) ++layer;
  if (first != layer) return;
  atomicMax(static_cast<u64*>(a.words[kOperands].address), u64(layer + 1) << 32 | greatest);
}
