// Skeleton::kReduce. A row that is cut into pieces leaves a state for each in scratch memory, and
// a second pass merges them in a fixed order.

Term[kLanes] Compute(Tile tile);
Output Finish(Site site, Reduced reduced);

ARGUMENTS OfReduce { AFTER(0) u64 piece_length; };
const int kSkeletonWords = 1;

void Conclude(Index row, State state) {
  const Site site = SiteOf(row, 0, 1);
  Store(site, Finish(site, Result(state)));
}

void reduce() {
  Index piece;
  const Index row = RowAndPiece(piece);
  const Index end = min((piece + 1) * Index(piece_length), Columns());
  const u32 threads = BlockShape()[kAxis];
  State state;
  Start(state);
  ROLLED for (Index first = piece * Index(piece_length); first < end; first += threads * kLanes) {
    const Index own = first + Place()[kAxis];
    Tile tile;
    UNROLL for (int i = 0; i < kLanes; ++i) tile.sites[i] = SiteOf(row, own + i * threads, end);
    const Term terms[kLanes] = Compute(tile);
    UNROLL for (int i = 0; i < kLanes; ++i) {
      if (tile.sites[i].exists) Absorb(state, terms[i], own + i * threads);
    }
  }
  state = MergeTeam(state, kAxis);
  if (Place()[kAxis] != 0 || row >= Rows()) return;
  if (a.pieces.value == 1) {
    Conclude(row, state);
  } else {
    Write16(StateAddress(row, piece), Pack(state));
  }
}

void reduce_pieces() {
  const Index row = Index(TeamIndex());
  State state;
  Start(state);
  state = MergePieces(state, row, Index(a.pieces.value), kAlong);
  if (Place().x == 0 && row < Rows()) Conclude(row, state);
}
