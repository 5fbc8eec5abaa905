// Skeleton::kGates. A block takes a tile of cells through the network, with a barrier after each
// layer. A signal is a row of shared memory, with an element for each cell. A team takes a row at a
// time.

struct Layer {
  u32 inputs;
  u32 gates;
  u32 first_wire;
  u32 first_gate;
};

ARGUMENTS OfGates {
  // As ir::Cells.
  AFTER(0) u64 batch;
  u64 height;
  u64 width;
  u64 channels;
  u64 periodic;
  u64 chance;

  u64 kernels;
  u64 features;
  u64 outputs;
  u64 perception_layers;
  u64 layer_count;
  Layer layers[kMostLayers];
};

// By ir::GatesOperand.
const int kState = 1;
const int kCoefficients = 2;
const int kWires = 3;
const int kKey = 4;
const int kStep = 5;

// A layer reads one half and writes the other.
shared Output signals[2][kCapacity];

#define SIGNAL(side, row) signals[side][(row) * team_width + Place().x]
#define EACH_ROW(count) ROLLED for (u32 row = Place().y; row < (count); row += BlockShape().y)

Output Element(int slot, u64 position) {
  return LoadOutput(a.words[slot] + position * kElementBytes);
}

void LoadWindows(u64 cell) {
  const i64 x = i64(cell % width);
  const i64 y = i64(cell / width % height);
  const u64 corner = cell - u64(y) * width - u64(x);
  EACH_ROW(9 * u32(channels)) {
    const i64vec2 sides = i64vec2(width, height);
    const i64vec2 at = i64vec2(x + row % 3 - 1, y + row % 9 / 3 - 1);
    const i64vec2 wrapped = at + sides * (i64vec2(lessThan(at, i64vec2(0))) - i64vec2(equal(at, sides)));
    const u64 neighbour = corner + u64(wrapped.y) * width + u64(wrapped.x);
    SIGNAL(0, row) =
        periodic != 0 || wrapped == at ? Element(kState, neighbour * channels + row / 9) : Output(0);
  }
}

u32 WireOf(u32 layer, u32 gate, u32 end) {
  const u32 wire = Read4(a.words[kWires] + 8 * u64(layers[layer].first_wire + gate) + 4 * end).x;
  if (wire < layers[layer].inputs) return wire;
  // As ir::StrayWire.
  atomicMax(Shared8(a.words[kOperands]).bits, u64(layer + 1) << 32 | wire);
  return 0;
}

// The perception has a copy of a layer for each kernel on each channel.
void RunLayer(u32 index, u32 side) {
  const Layer layer = layers[index];
  const bool perceives = index < perception_layers;
  const u32 copies_per_channel = perceives ? u32(kernels) : 1;
  EACH_ROW((perceives ? u32(channels * kernels) : 1) * layer.gates) {
    const u32 copy = row / layer.gates;
    const u32 gate = row - copy * layer.gates;
    const u32 first = (index == 0 ? copy / copies_per_channel : copy) * layer.inputs;
    const Output x = SIGNAL(side, first + WireOf(index, gate, 0));
    const Output y = SIGNAL(side, first + WireOf(index, gate, 1));
    const u64 at = 4 * u64(layer.first_gate + copy % copies_per_channel * layer.gates + gate);
    SIGNAL(1 - side, row) =
        MultiplyAdd(MultiplyAdd(Element(kCoefficients, at + 3), x, Element(kCoefficients, at + 2)), y,
            MultiplyAdd(Element(kCoefficients, at + 1), x, Element(kCoefficients, at)));
  }
}

void GatherFeatures(u64 cell, u32 side) {
  EACH_ROW(u32(features)) {
    if (row < channels) {
      SIGNAL(1 - side, row) = Element(kState, cell * channels + row);
      continue;
    }
    const u32 results = layers[u32(perception_layers) - 1].gates;
    const u32 kernel = (row - u32(channels)) % u32(kernels);
    const u32 result = (row - u32(channels)) / u32(kernels);
    SIGNAL(1 - side, row) =
        SIGNAL(side, (result / results * u32(kernels) + kernel) * results + result % results);
  }
}

bool Rests(u64 cell, u64 cells) {
  if (chance >= 1 << kChanceBits) return false;
  const u64 key = kKeyInBuffer ? As_uint64(Read8(a.words[kKey])) : a.words[kKey];
  return Philox(key, a.words[kStep] * cells + cell) >> 64 - kChanceBits >= chance;
}

void gates() {
  const u64 cells = batch * height * width;
  const u64 own = BlockIndex() * team_width + Place().x;
  const u64 cell = min(own, cells - 1);
  if (perception_layers > 0) LoadWindows(cell);
  // The features are a stage between the perception's layers and the update's.
  const u32 stages = u32(layer_count) + 1;
  ROLLED for (u32 stage = 0; stage < stages; ++stage) {
    barrier();
    if (stage == perception_layers) {
      GatherFeatures(cell, stage % 2);
    } else {
      RunLayer(stage - u32(stage > perception_layers), stage % 2);
    }
  }
  barrier();
  if (own >= cells) return;
  const bool rests = Rests(cell, cells);
  EACH_ROW(u32(outputs)) {
    const u64 position = cell * outputs + row;
    StoreAt(position, rests ? Element(kState, position) : SIGNAL(stages % 2, row));
  }
}
