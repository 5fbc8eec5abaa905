// Where neighbours in memory are in different rows, as along the first axis of a matrix. A block
// takes a piece of a band of rows, and in a step each of its teams takes a few columns in a run.

// As ScanTeam, but over the threads that differ only in y, and with no state following another.
DEVICE States ScanTeams(const States& states, States& carry) {
  // A group is a warp, or a team if that is more.
  __shared__ States of_group[kThreads];
  const u32 group_size = Maximum<u32>(blockDim.x, kWarp);
  const u32 thread = threadIdx.y * blockDim.x + threadIdx.x;
  Prefix<States> prefix = {States::Start(), states};
  if (blockDim.x < kWarp) prefix = ScanLanes(states, blockDim.x, kWarp);
  of_group[thread] = prefix.total;
  __syncthreads();
  ROLLED for (u32 first = 0; first < blockDim.y * blockDim.x; first += group_size) {
    if (thread - first < group_size) prefix.before = Joined(carry, prefix.before);
    carry.Merge(of_group[first + threadIdx.x]);
  }
  __syncthreads();
  return prefix.before;
}

extern "C" __global__ void __launch_bounds__(kThreads) scan_across(const Scan a) {
  Index band = BlockIndex();
  const Index piece = a.pieces.Peel(band);
  if (a.Skips(piece)) return;
  const Index row = (band * blockDim.x + threadIdx.x) * kPacketLength;
  const u32 run = threadIdx.y * kPackets;
  const u32 step = blockDim.y * kPackets;
  States carry = States::Start();
  const auto scan = [&](const States& states) { return ScanTeams(states, carry); };

  ROLLED for (Index first = 0; first < a.PiecesBefore(piece); first += step) {
    States totals = States::Start();
    UNROLL for (int i = 0; i < kLanes; ++i) {
      totals.at[StateOf(i)].Merge(
          a.Total(row + StateOf(i), first + run + i / kPacketLength, piece));
    }
    scan(totals);
  }
  ROLLED for (Index first = a.Begin(piece); first < a.End(piece); first += step) {
    Tile tile;
    UNROLL for (int p = 0; p < kPackets; ++p) tile.sites[p] = Tile::Clip(a, first + run + p, row);
    ScanTile(a, tile, scan);
  }
  if (threadIdx.y > 0) return;
  UNROLL for (int i = 0; i < kPacketLength; ++i) a.Keep(row + i, piece, carry.at[i]);
}
