// Skeleton::kSort and kArgSort, of rows that fit in a block: a bitonic network. Each row fills up a
// power of two of slots, and a block takes as many rows as it has room for. A thread holds kOwn
// neighbouring slots, so near ones meet in registers, and only the furthest in shared memory.

constexpr int kKeyWords = sizeof(Element) / 4;

// One long number, lowest word first: the position if that is wanted, and above it the key. Equal
// keys therefore keep their order.
struct Item {
  static DEVICE Item Of(Element key, u32 position) {
    Item item = {{position}};
    UNROLL for (int i = 0; i < kKeyWords; ++i) item.words[kPositions + i] = u64(key) >> 32 * i;
    return item;
  }

  DEVICE bool Precedes(const Item& other) const {
    bool less = false;
    UNROLL for (int i = 0; i < kPositions + kKeyWords; ++i) {
      less = (words[i] < other.words[i]) | ((words[i] == other.words[i]) & less);
    }
    return less;
  }

  DEVICE auto Result() const {
    if constexpr (kPositions) {
      return i64(words[0]);
    } else {
      return BitCast<Element>(*this);
    }
  }

  u32 words[kPositions + kKeyWords];
};

struct Items {
  Item at[kOwn];
};

// The slots of a thread's items.
struct Slots {
  static DEVICE Slots RunOf(u32 thread) { return {thread * kOwn, 1}; }
  // Neighbouring threads take neighbours in memory.
  static DEVICE Slots Striped() { return {threadIdx.x, blockDim.x}; }

  DEVICE u32 operator[](int i) const { return first + i * stride; }

  u32 first;
  u32 stride;
};

// Every thread leaves its items in some slots, and takes those in others.
DEVICE Items Trade(Items items, Slots leaves, Slots takes) {
  // A gap after each run spreads the runs over the banks.
  __shared__ Item shared[kThreads * (kOwn + 1)];
  UNROLL for (int i = 0; i < kOwn; ++i) shared[leaves[i] + leaves[i] / kOwn] = items.at[i];
  __syncthreads();
  UNROLL for (int i = 0; i < kOwn; ++i) items.at[i] = shared[takes[i] + takes[i] / kOwn];
  __syncthreads();
  return items;
}

// Merges each `run` of slots. It descends if its slots have the bit `descending`.
DEVICE void MergeRuns(Items& items, u32 run, u32 descending) {
  const Slots own = Slots::RunOf(threadIdx.x);
  ROLLED for (u32 distance = run / 2; distance >= kOwn; distance /= 2) {
    const u32 partner = threadIdx.x ^ (distance / kOwn);
    const Items others = distance < kOwn * kWarp ? Shuffle(items, partner)
                                                 : Trade(items, own, Slots::RunOf(partner));
    const bool keeps_least = (threadIdx.x < partner) == ((own.first & descending) == 0);
    UNROLL for (int i = 0; i < kOwn; ++i) {
      if (others.at[i].Precedes(items.at[i]) == keeps_least) items.at[i] = others.at[i];
    }
  }
  UNROLL for (int distance = kOwn / 2; distance > 0; distance /= 2) {
    if (distance >= run) continue;
    UNROLL for (int pair = 0; pair < kOwn / 2; ++pair) {
      const int low = 2 * pair - pair % distance;
      const Item first = items.at[low];
      const Item second = items.at[low + distance];
      if (second.Precedes(first) == ((own[low] & descending) == 0)) {
        items.at[low] = second;
        items.at[low + distance] = first;
      }
    }
  }
}

struct Network : Arguments {
  DEVICE u32 row_slots() const { return 1U << slot_bits; }

  DEVICE Site SiteOf(u32 slot) const {
    const Index row = (BlockIndex() * blockDim.x * kOwn + slot) >> slot_bits;
    const Index position = slot & (row_slots() - 1);
    return {row, position, row < outer.size() && position < inner.size()};
  }

  u64 slot_bits;
};

extern "C" __global__ void __launch_bounds__(kThreads) sort_short(const Network a) {
  const auto* const keys = static_cast<const Element*>(a.words[1].address);
  auto* const results = static_cast<Either<kPositions, i64, Element>*>(a.words[0].address);
  const Slots striped = Slots::Striped();
  Items items;
  UNROLL for (int i = 0; i < kOwn; ++i) {
    const auto [row, position, count] = a.SiteOf(striped[i]);
    items.at[i] = Item::Of(count > 0 ? keys[a.Locate(1, row, position)] : ~Element(0), position);
  }
  items = Trade(items, striped, Slots::RunOf(threadIdx.x));
  ROLLED for (u32 run = 2; run <= a.row_slots(); run *= 2) {
    MergeRuns(items, run, run < a.row_slots() ? run : 0);
  }
  items = Trade(items, Slots::RunOf(threadIdx.x), striped);
  UNROLL for (int i = 0; i < kOwn; ++i) {
    const auto [row, position, count] = a.SiteOf(striped[i]);
    if (count > 0) results[row * a.inner.size() + position] = items.at[i].Result();
  }
}
