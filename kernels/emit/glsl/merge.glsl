// Sorts and top-k. A row is sorted lists, which merge in pairs until one is left. A thread takes an
// item, and finds its place by counting those that precede it, so none waits for another. Of equal
// keys the earlier comes first. Top-k cuts every list short.

// As divide_merge.cc has it. The last two are where in the scratch memory.
struct Lists {
  Divisor items;
  Divisor size;
  u64 keys;
  u64 positions;
};

ARGUMENTS OfMerge {
  AFTER(0) Lists from;
  Lists to;
  u64 is_last;
};

Key KeyOf(Index row, Index column) {
  const Key key = Order(ToTerm(Load0(Site(row, column, true))));
  return kDescends ? ~key : key;
}

Key KeyAt(u64 item) { return AsKey(ReadKey(a.scratch + from.keys + item * kKeyBytes)); }

void Put(Index row, Index list, Index rank, Key key, Index position) {
  if (rank >= to.size.value) return;
  const u64 item = row * to.items.value + list * to.size.value + rank;
  if (is_last != 0) {
    StoreAt(item, kPositions ? Output(position) : Output(key));
    return;
  }
  WriteKey(a.scratch + to.keys + item * kKeyBytes, Bits(key));
  if (kPositions) WriteIndex(a.scratch + to.positions + item * kIndexBytes, Bits(position));
}

void rank_runs() {
  Index row = Index(ThreadIndex());
  const Index column = Peel(from.items, row);
  if (row >= a.outer_size) return;
  const Key key = KeyOf(row, column);
  const Index first = column - column % kRun;
  Index rank = 0;
  ROLLED for (Index other = first; other < min(first + kRun, Index(from.items.value)); ++other) {
    const Key rival = KeyOf(row, other);
    rank += Index(rival < key || (rival == key && other < column));
  }
  Put(row, column / kRun, rank, key, column);
}

void merge_lists() {
  const u64 item = ThreadIndex();
  Index row = Index(item);
  Index list = Peel(from.items, row);
  const Index place = Peel(from.size, list);
  if (row >= a.outer_size) return;
  const Key key = KeyAt(item);

  const Index items = Index(from.items.value);
  const Index first = min((list ^ 1) * Index(from.size.value), items);
  Index low = first;
  ROLLED for (Index high = min(first + Index(from.size.value), items); low < high;) {
    const Index middle = (low + high) / 2;
    const Key rival = KeyAt(row * from.items.value + middle);
    if (rival < key || (rival == key && list % 2 == 1)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const u64 position = a.scratch + from.positions + item * kIndexBytes;
  Put(row, list / 2, place + low - first, key, kPositions ? AsIndex(ReadIndex(position)) : 0);
}
