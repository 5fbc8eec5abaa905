// Skeleton::kScan: what its two methods share. If rows are cut into pieces, a first pass leaves the
// total of each in scratch memory, and a block of the second starts by merging those before its
// own. Lanes past the end count as zeros, which reach only the results that are not stored.

// As in NumPy, negative zeros add up to a negative zero.
template <typename T>
struct RunningSum : Sum<T> {
  static DEVICE RunningSum Start() { return {{-Sum<T>::Start().total}}; }
};

using State = Either<kMultiplies, Product<Element>, RunningSum<Element>>;

struct Scan : Piecewise {
  DEVICE Index rows() const { return kAcross ? inner.size() : outer.size(); }

  // No piece needs the total of the last.
  DEVICE bool Skips(Index piece) const { return !stores && piece + 1 == pieces.value; }
  DEVICE Index PiecesBefore(Index piece) const { return stores ? piece : 0; }

  DEVICE State Total(Index row, Index piece, Index end) const {
    return row < rows() && piece < end ? *Slot(row, piece) : State::Start();
  }

  DEVICE void Keep(Index row, Index piece, State total) const {
    if (!stores && row < rows()) *Slot(row, piece) = total;
  }

  DEVICE State* Slot(Index row, Index piece) const {
    return Scratch<State>() + (kAcross ? piece * rows() + row : row * pieces.value + piece);
  }

  // 0 in the pass that finds the totals.
  u64 stores;
};

// Each lane of a tile belongs to one of several states: that of its packet, or across memory that
// of its place in the packet.
DEVICE int StateOf(int lane) { return kAcross ? lane % kPacketLength : lane / kPacketLength; }
using States = Several<State, kAcross ? kPacketLength : kPackets>;

// `scan` turns the totals of a thread's states into what goes before each.
template <typename Scanner>
DEVICE void ScanTile(const Scan& a, const Tile& tile, Scanner scan) {
  const auto terms = Operand0(a).Load(tile);
  States states = States::Start();
  UNROLL for (int i = 0; i < kLanes; ++i) states.at[StateOf(i)].Absorb(terms[i], 0);
  states = scan(states);
  if (!a.stores) return;
  Lanes<Element> results;
  UNROLL for (int i = 0; i < kLanes; ++i) {
    states.at[StateOf(i)].Absorb(terms[i], 0);
    results[i] = states.at[StateOf(i)].Result();
  }
  Output(a).Store(tile, results);
}
