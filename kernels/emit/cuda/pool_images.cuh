// A thread takes a position of the images, and adds up what its windows send there.

extern "C" __global__ void __launch_bounds__(kThreads) pool_images(const Pooling a) {
  const Index at = Team(a).index;
  if (at >= a.size) return;
  Index plane = at;
  const Index x = a.x.side.Peel(plane);
  const Index y = a.y.side.Peel(plane);
  const Interval columns = a.x.Covering(x);
  const Interval rows = a.y.Covering(y);
  Factor total = 0;
  ROLLED for (Index i = rows.first; i < rows.end; ++i) {
    ROLLED for (Index j = columns.first; j < columns.end; ++j) {
      const Factor sent = Convert<Factor>(a.Read<Element>(0, plane, i, j));
      if constexpr (kForm == kRoute) {
        if (Index(a.Read<i64>(1, plane, i, j)) == y * Index(a.x.image) + x) total += sent;
      } else {
        total += sent / Factor(a.area());
      }
    }
  }
  static_cast<Element*>(a.words[0].address)[at] = Convert<Element>(total);
}
