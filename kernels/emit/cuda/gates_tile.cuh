// A block takes a tile of cells through the network. A signal is a row, with an element for each
// cell. The threads that differ only in x are a worker, which takes a gate at a time, and each of
// them has 16 bytes of every row. Rows of 128 bytes are free of bank conflicts whatever the wires.

constexpr int kPacketLength = 16 / sizeof(Element);
using Packet = Vector<Element, kPacketLength>;

// This thread's packets of some rows.
struct Rows {
  DEVICE Packet& operator[](int row) const {
    extern __shared__ __align__(16) char shared[];
    return *reinterpret_cast<Packet*>((kSpills ? spilled : shared) + (first + row * pitch));
  }
  DEVICE Rows From(int row, int step = 1) const {
    return {spilled, first + row * pitch, pitch * step};
  }

  char* spilled;
  // In bytes.
  int first;
  int pitch;
};

// Some workers, with the layers that they run: the update, or one kernel on one channel.
struct Crew {
  DEVICE Rows InputsOf(int layer) const {
    return layer == part.first ? inputs : own.From(a.layers[layer - 1].row);
  }
  DEVICE Rows OutputsOf(int layer) const {
    return layer + 1 == part.end ? outputs : own.From(a.layers[layer].row);
  }

  DEVICE void Wait() const {
    if (size * blockDim.x > u32(warpSize)) {
      __syncthreads();
    } else {
      __syncwarp();
    }
  }

  // Goes through `count` layers from `layer` on, each a Stage that can Fetch and Take a gate.
  // It fetches one gate ahead, even across a barrier, so that no layer starts by waiting for its
  // tables. All threads make the same calls, whether the gate exists or not.
  template <int kDirection, typename StageOf>
  DEVICE void Walk(int layer, int count, StageOf stage_of) const {
    if (count <= 0) return;
    auto stage = stage_of(layer);
    auto fetched = stage.Fetch(member);
    ROLLED while (count-- > 0) {
      int gate = member;
      ROLLED for (int left = stage.gates - size; left > 0; left -= size, gate += size) {
        const auto ahead = stage.Fetch(gate + size);
        stage.Take(gate, fetched);
        fetched = ahead;
      }
      if (count > 0) layer += kDirection;
      const auto next = stage_of(layer);
      const auto ahead = next.Fetch(member);
      stage.Take(gate, fetched);
      stage = next;
      fetched = ahead;
      Wait();
    }
  }

  const Network& a;
  const Part& part;
  // Of workers.
  int size;
  int member;
  bool active;
  int channel;
  int kernel;
  Rows inputs;
  Rows own;
  Rows outputs;
};

// One layer, as a crew sees it.
struct Stage {
  DEVICE Stage(const Crew& crew, int position) : a(&crew.a) {
    const Layer layer = crew.a.layers[position];
    gates = layer.gates;
    present = crew.active ? gates : 0;
    last_input = layer.inputs - 1;
    first_wire = layer.first_wire;
    first_gate = layer.first_gate + crew.kernel * gates;
    inputs = crew.InputsOf(position);
  }

  // For a gate that does not exist, another stands in.
  DEVICE u32 Nearest(int gate) const { return Lesser(gate, gates - 1); }
  DEVICE Gate Load(int gate) const {
    return a->Load(first_wire + Nearest(gate), first_gate + Nearest(gate));
  }
  // A stray wire reads the last input.
  DEVICE Packet Read(u32 wire) const { return inputs[Lesser(wire, last_input)]; }

  const Network* a;
  int gates;
  // As many, unless the crew is idle.
  int present;
  u32 last_input;
  u32 first_wire;
  u32 first_gate;
  Rows inputs;
};

struct Forward : Stage {
  DEVICE Forward(const Crew& crew, int position)
      : Stage(crew, position), outputs(crew.OutputsOf(position)) {}

  DEVICE Gate Fetch(int gate) const { return Load(gate); }

  DEVICE void Take(int gate, const Gate& fetched) const {
    if (gate >= present) return;
    const Coefficients& c = fetched.c;
    const Packet x = Read(fetched.wires[0]);
    const Packet y = Read(fetched.wires[1]);
    Packet result;
    UNROLL for (int i = 0; i < kPacketLength; ++i) {
      result[i] = fma(fma(c[3], x[i], c[2]), y[i], fma(c[1], x[i], c[0]));
    }
    outputs[gate] = result;
  }

  Rows outputs;
};

// Runs a crew's layers, but for the last few.
DEVICE void Run(const Crew& crew, int left_out = 0) {
  crew.Walk<1>(crew.part.first, crew.part.end - crew.part.first - left_out,
               [&](int layer) { return Forward(crew, layer); });
}

struct Tile {
  DEVICE Tile(const Network& a, Index index)
      : a(a), first_cell((index * blockDim.x + threadIdx.x) * kPacketLength) {
    const int pitch = blockDim.x * sizeof(Packet);
    rows = {kSpills ? a.Scratch<char>(u64(blockIdx.x) * a.rows * pitch) : nullptr,
            int(threadIdx.x * sizeof(Packet)), pitch};
  }

  DEVICE int channels() const { return int(a.channels.value); }
  // The perception runs once for each channel and kernel.
  DEVICE int runs() const { return channels() * int(a.kernels.value); }
  DEVICE int teams() const { return blockDim.y >> a.team_shift; }
  DEVICE int window_rows() const { return a.perception.empty() ? 0 : kWindowCells * channels(); }
  DEVICE Rows features() const { return rows.From(a.window_row + window_rows()); }
  DEVICE Rows outputs() const {
    return a.update.empty() ? features() : rows.From(a.layers[a.update.end - 1].row);
  }

  // Sets each element of `count` rows to `value(row, cell)`. Cells may lie past the end.
  template <typename Value>
  DEVICE void Fill(Rows to, int count, Value value) const {
    ROLLED for (int row = threadIdx.y; row < count; row += blockDim.y) {
      Packet packet;
      UNROLL for (int i = 0; i < kPacketLength; ++i) packet[i] = value(row, first_cell + i);
      to[row] = packet;
    }
  }

  // Calls `take(row, cell, element)` for each element of `count` rows.
  template <typename Take>
  DEVICE void Drain(Rows from, int count, Take take) const {
    ROLLED for (int row = threadIdx.y; row < count; row += blockDim.y) {
      const Packet packet = from[row];
      UNROLL for (int i = 0; i < kPacketLength; ++i) {
        if (first_cell + i < Index(a.cells)) take(row, first_cell + i, packet[i]);
      }
    }
  }

  // The windows, and the first features. The last cell stands in for any past it.
  DEVICE void ReadState() const {
    Fill(rows.From(a.window_row), window_rows() + channels(), [&](u32 row, Index cell) {
      const bool own = row >= window_rows();
      const int channel = own ? row - window_rows() : row / kWindowCells;
      const Index seen =
          a.Neighbour(Lesser(cell, Index(a.cells) - 1), own ? kWindowCentre : row % kWindowCells);
      return seen == kOutside ? 0 : a.Table<Element>(kState)[seen * channels() + channel];
    });
    __syncthreads();
  }

  // This thread's team, while the teams take the runs from `first_run` on.
  DEVICE Crew Perception(int first_run) const {
    const int team = threadIdx.y >> a.team_shift;
    const int size = 1 << a.team_shift;
    const int kernels = int(a.kernels.value);
    Index channel = Lesser(first_run + team, runs() - 1);
    const int kernel = int(a.kernels.Peel(channel));
    const int each = a.layers[a.perception.end - 1].gates * kernels;
    return {a,
            a.perception,
            size,
            int(threadIdx.y) & (size - 1),
            first_run + team < runs(),
            int(channel),
            kernel,
            rows.From(a.window_row + int(channel) * kWindowCells),
            rows.From(team * a.team_rows),
            features().From(channels() + int(channel) * each + kernel, kernels)};
  }

  DEVICE Crew Update() const {
    return {a,          a.update, int(blockDim.y), int(threadIdx.y), true, 0, 0,
            features(), rows,     outputs()};
  }

  DEVICE void Perceive() const {
    if (a.perception.empty()) return;
    ROLLED for (int first = 0; first < runs(); first += teams()) Run(Perception(first));
    __syncthreads();
  }

  const Network& a;
  Index first_cell;
  Rows rows;
};
