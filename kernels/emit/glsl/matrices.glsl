// Skeleton::kMatmul, as matmul.glsl sees it. The outer axes are the batch.

Term Fetch(int side, Index matrix, Index line, Index depth) {
  const u64 offset = LocateOuter(1 + side, matrix) + line * sides[side].line_stride +
                     depth * sides[side].depth_stride;
  return ToTerm(LoadOutput(a.words[1 + side] + offset * kElementBytes));
}

u64 PositionOf(Index matrix, Index row, Index column) {
  return (matrix * sides[0].lines + row) * sides[1].lines + column;
}
