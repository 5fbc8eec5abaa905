// GatesForm::kGradients, in three passes. Nothing is added to from two places, so bits repeat.
//
// A gate sends a gradient down each of its wires, to a row of its own. Those rows are in the order
// of the wires' inputs, so a signal's gradient is the sum of a span of them.

// For a gate's two wires.
using Places = Vector<u16, 2>;
// The first row, and the one after the last.
using Span = Vector<u16, 2>;

// Both have a row for each of the wires'. The spans go on with a window's, and then the features'.
DEVICE Places* PlacesOf(const Network& a) { return a.Scratch<Places>(a.places_offset); }
DEVICE Span* SpansOf(const Network& a) { return a.Scratch<Span>(a.spans_offset); }

DEVICE Span* SpansOfInputs(const Network& a, int layer) {
  if (layer == a.update.first) return SpansOf(a) + (a.wires + kWindowCells);
  return SpansOf(a) + (layer == 0 ? int(a.wires) : a.layers[layer - 1].first_wire);
}

// A block's sums for the coefficients: the perception's for each channel, and then the update's.
DEVICE Coefficients* SumsOf(const Network& a, int block, int channel) {
  const int evaluations = a.gates + (int(a.channels.value) - 1) * a.perception_gates;
  return a.Scratch<Coefficients>(a.sums_offset) +
         (block * evaluations + channel * a.perception_gates);
}

// For the element of the state at `at`, what its window sends to the cell at `position`.
DEVICE Element& WindowGradient(const Network& a, int position, Index at) {
  const Index elements = Index(a.cells) * Index(a.channels.value);
  return a.Scratch<Element>(a.window_gradients_offset)[position * elements + at];
}

// Sorts each layer's wires by counting: a thread finds one place, or one end of a span. The last
// block checks the wires.
extern "C" __global__ void __launch_bounds__(kThreads)
    gates_sort_wires(const __grid_constant__ Network a) {
  using Keys = Vector<u32, 4>;
  extern __shared__ __align__(16) u32 keys[];
  Index position = blockIdx.x;
  const int thread = int(a.pieces.Peel(position)) * blockDim.x + threadIdx.x;
  if (position == a.update.end) return ReportStrayWires(a);
  const Layer layer = a.layers[position];
  const u32* const table = a.Table<u32>(kWires) + 2 * layer.first_wire;
  const int wires = 2 * layer.gates;
  const int groups = (wires + 3) / 4;
  for (int i = threadIdx.x; i < 4 * groups; i += blockDim.x) {
    keys[i] = i < wires ? Lesser<u32>(table[i], layer.inputs - 1) << 16 | i : ~0U;
  }
  __syncthreads();

  const int end = thread - wires;
  if (end >= 2 * layer.inputs) return;
  const u32 key = end < 0 ? keys[thread] : (end + 1) / 2 << 16;
  int rank = 0;
  for (int group = 0; group < groups; ++group) {
    const Keys others = reinterpret_cast<const Keys*>(keys)[group];
    UNROLL for (int i = 0; i < 4; ++i) rank += others[i] < key;
  }
  if (end >= 0) {
    SpansOfInputs(a, int(position))[end / 2][end % 2] = rank;
    return;
  }
  PlacesOf(a)[layer.first_wire + thread / 2][thread % 2] = rank;
  // The gradients for a part's last layer lie where its outputs would, one for each.
  if (position + 1 == a.perception.end || position + 1 == a.update.end) {
    SpansOf(a)[layer.first_wire + thread / 2][thread % 2] = (thread + 1) / 2;
  }
}

DEVICE void AddTo(Packet& total, const Packet term) {
  UNROLL for (int i = 0; i < kPacketLength; ++i) total[i] += term[i];
}

DEVICE Packet AddUp(Rows rows, int first, int end) {
  Packet total = {};
  ROLLED for (int row = first; row < end; ++row) AddTo(total, rows[row]);
  return total;
}

// Where a layer's gradients go. The gradients for the part's outputs take the outputs' place.
DEVICE Rows SentBy(const Crew& crew, int layer) {
  return layer == crew.part.end ? crew.outputs : crew.own.From(crew.part.sent[layer & 1]);
}

// It adds to the block's `sums`, or if they are `fresh` sets them.
struct Backward : Stage {
  struct Fetched {
    Gate gate;
    Places places;
    Span span;
    Coefficients sum;
  };

  DEVICE Backward(const Crew& crew, int position, Coefficients* sums, bool fresh)
      : Stage(crew, position),
        received(SentBy(crew, position + 1)),
        sent(SentBy(crew, position)),
        sums(sums),
        fresh(fresh) {}

  DEVICE bool Keeps(int gate) const { return gate < present && threadIdx.x == 0; }

  DEVICE Fetched Fetch(int gate) const {
    const u32 row = first_wire + Nearest(gate);
    Fetched fetched = {Load(gate), PlacesOf(*a)[row], SpansOf(*a)[row]};
    if (Keeps(gate) && !fresh) fetched.sum = sums[first_gate + gate];
    return fetched;
  }

  DEVICE void Take(int gate, const Fetched& fetched) const {
    Coefficients sum = {};
    if (gate < present) {
      const Coefficients& c = fetched.gate.c;
      const Packet x = Read(fetched.gate.wires[0]);
      const Packet y = Read(fetched.gate.wires[1]);
      const Packet d = AddUp(received, fetched.span[0], fetched.span[1]);
      Packet for_x;
      Packet for_y;
      UNROLL for (int i = 0; i < kPacketLength; ++i) {
        for_x[i] = d[i] * fma(c[3], y[i], c[1]);
        for_y[i] = d[i] * fma(c[3], x[i], c[2]);
        const Element dy = d[i] * y[i];
        sum = {{sum[0] + d[i], fma(d[i], x[i], sum[1]), sum[2] + dy, fma(dy, x[i], sum[3])}};
      }
      sent[fetched.places[0]] = for_x;
      sent[fetched.places[1]] = for_y;
    }
    ROLLED for (u32 bit = 1; bit < blockDim.x; bit *= 2) {
      const Coefficients other = ShuffleXor(sum, bit);
      UNROLL for (int i = 0; i < 4; ++i) sum[i] += other[i];
    }
    UNROLL for (int i = 0; i < 4; ++i) sum[i] += fetched.sum[i];
    if (Keeps(gate)) sums[first_gate + gate] = sum;
  }

  Rows received;
  Rows sent;
  Coefficients* sums;
  bool fresh;
};

// Runs a crew's layers again, and takes the gradients for their outputs back through them.
DEVICE void PullBack(const Crew& crew, Coefficients* sums, bool fresh, Rows input_gradients) {
  const Part& part = crew.part;
  Run(crew, /*left_out=*/1);
  crew.Walk<-1>(part.end - 1, part.end - part.first,
                [&](int layer) { return Backward(crew, layer, sums, fresh); });
  const Span* const spans = SpansOfInputs(crew.a, part.first);
  const int inputs = crew.active ? crew.a.layers[part.first].inputs : 0;
  ROLLED for (int input = crew.member; input < inputs; input += crew.size) {
    const Span span = spans[input];
    input_gradients[input] = AddUp(SentBy(crew, part.first), span[0], span[1]);
  }
  __syncthreads();
}

// From the features' gradients to the windows', which add up over the kernels.
DEVICE void PullBackPerception(const Tile& tile, bool fresh, Rows window_gradients) {
  const Network& a = tile.a;
  const int kernels = int(a.kernels.value);
  ROLLED for (int first = 0; first < tile.runs(); first += tile.teams()) {
    const Crew crew = tile.Perception(first);
    PullBack(crew, SumsOf(a, blockIdx.x, crew.channel), fresh, crew.own);
    const int end = Lesser(first + tile.teams(), tile.runs());
    Index first_channel = first;
    a.kernels.Peel(first_channel);
    ROLLED for (int row = int(first_channel) * kWindowCells + threadIdx.y;; row += blockDim.y) {
      const int start = row / kWindowCells * kernels;
      if (start >= end) break;
      Packet total = AddUp(tile.rows.From(row % kWindowCells, a.team_rows),
                           Maximum(start, first) - first, Lesser(start + kernels, end) - first);
      if (start < first) AddTo(total, window_gradients[row]);
      window_gradients[row] = total;
    }
    __syncthreads();
  }
}

// Leaves in the output what each cell's own features give it.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    gates_pull_back(const __grid_constant__ Network a) {
  const Element* const gradient = a.Table<Element>(kGradient);
  ROLLED for (Index index = blockIdx.x; index < Index(a.tiles); index += Index(a.blocks)) {
    const Tile tile(a, index);
    const bool fresh = index == blockIdx.x;
    const int channels = tile.channels();
    tile.ReadState();
    if (!a.update.empty()) tile.Perceive();
    tile.Fill(tile.outputs(), a.outputs, [&](int row, Index cell) {
      return cell >= Index(a.cells) || a.Rests(cell) ? 0 : gradient[cell * a.outputs + row];
    });
    __syncthreads();
    if (!a.update.empty()) {
      PullBack(tile.Update(), SumsOf(a, blockIdx.x, channels - 1), fresh, tile.features());
    }
    tile.Drain(tile.features(), channels, [&](int row, Index cell, Element value) {
      const Index at = cell * channels + row;
      a.output()[at] = a.Rests(cell) ? value + gradient[at] : value;
    });
    if (!a.perception.empty()) {
      const Rows window_gradients = tile.rows.From(a.window_gradient_row);
      PullBackPerception(tile, fresh, window_gradients);
      tile.Drain(window_gradients, tile.window_rows(), [&](int row, Index cell, Element value) {
        WindowGradient(a, row % kWindowCells, cell * channels + row / kWindowCells) = value;
      });
    }
    __syncthreads();
  }
}

// The threads that differ only in y share the terms for one coefficient.
DEVICE void AddUpCoefficients(const Network& a) {
  extern __shared__ __align__(16) f64 shares[];
  const int channels = int(a.channels.value);
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  const int gate = at / 4;
  const int first_channel = gate < a.perception_gates ? 0
                            : gate < a.gates          ? channels - 1
                                                      : channels;
  f64 total = 0;
  ROLLED for (int channel = first_channel; channel < channels; ++channel) {
    for (int block = threadIdx.y; block < int(a.blocks); block += blockDim.y) {
      total += SumsOf(a, block, channel)[gate][at % 4];
    }
  }
  shares[ThreadInBlock()] = total;
  __syncthreads();
  if (threadIdx.y != 0 || gate >= a.gates) return;
  for (int y = 1; y < blockDim.y; ++y) total += shares[y * blockDim.x + threadIdx.x];
  a.output()[Index(a.cells) * channels + at] = Element(total);
}

// The first `pieces` blocks add up the blocks' sums, and the others what the windows send.
extern "C" __global__ void __launch_bounds__(kThreads)
    gates_add_up(const __grid_constant__ Network a) {
  if (BlockIndex() < a.pieces.value) return AddUpCoefficients(a);
  const Index at = (BlockIndex() - Index(a.pieces.value)) * ThreadsInBlock() + ThreadInBlock();
  Index cell = at;
  const Index channel = a.channels.Peel(cell);
  if (cell >= Index(a.cells)) return;
  Element total = a.output()[at];
  UNROLL for (int position = 0; position < kWindowCells; ++position) {
    const Index viewer = a.Neighbour(cell, kWindowCells - 1 - position);
    if (viewer == kOutside) continue;
    total += WindowGradient(a, position, viewer * Index(a.channels.value) + channel);
  }
  a.output()[at] = total;
}
