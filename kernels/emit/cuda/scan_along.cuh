// Where neighbours in memory share a row. A team takes a piece of one row.

extern "C" __global__ void __launch_bounds__(kThreads) scan_along(const Scan a) {
  const Team team(a);
  if (a.Skips(team.piece)) return;
  State carry = State::Start();
  const auto scan = [&](const States& states) { return ScanTeam(states, carry); };

  ROLLED for (Index first = 0; first < a.PiecesBefore(team.piece); first += blockDim.x * kPackets) {
    States totals;
    UNROLL for (int p = 0; p < kPackets; ++p) {
      totals.at[p] = a.Total(team.index, first + p * blockDim.x + threadIdx.x, team.piece);
    }
    scan(totals);
  }
  ROLLED for (Index first = a.Begin(team.piece); first < a.End(team.piece);
              first += blockDim.x * kLanes) {
    ScanTile(a, Tile::Along(a, team.index, first), scan);
  }
  if (threadIdx.x == 0) a.Keep(team.index, team.piece, carry);
}
