#pragma once

#include "kernels/bytes/job.h"

namespace tensord::kernels::bytes {

// Bytes of a range, counted from its start.
struct Piece {
  Int first;
  Int count;
};

// Shares out a move between overlapping ranges, in place and with no task waiting for another.
//
// Cut into rows as long as the distance, each row takes its bytes from its neighbour. A task has
// one strip of a run of rows, and walks them toward their source. It thus reads only what it will
// itself overwrite, but for its last piece, whose source must be saved before any task starts.
class Shift {
 public:
  // `distance` is from the destination to the source, and is not 0. No strip is wider than
  // `widest`, and only the first `savers` tasks can have anything to save.
  PORTABLE Shift(Int bytes, Int distance, Int savers, Int widest)
      : bytes_(bytes),
        row_(distance < 0 ? -distance : distance),
        backward_(distance < 0),
        strips_(Parts(row_, widest)),
        strip_(Parts(row_, strips_)) {
    const Int runs = savers > strips_ ? savers / strips_ : 1;
    const Int least = Parts(widest, row_);
    const Int rows = Parts(Parts(bytes, row_), runs);
    run_ = (rows > least ? rows : least) * row_;
  }

  PORTABLE Int tasks() const { return Parts(bytes_, run_) * strips_; }

  // It has no bytes if the task's run is the last.
  PORTABLE Piece Saved(Int task) const {
    return RunEnd(task) < bytes_ ? InRow(task, RunEnd(task) - row_) : Piece{0, 0};
  }

  // The task's other pieces, in their order. Each may overlap its own source.
  template <typename Visitor>
  PORTABLE void ForEachPiece(Int task, Visitor visit) const {
    const Int begin = RunEnd(task) - run_;
    const Int end = RunEnd(task) < bytes_ ? RunEnd(task) - row_ : bytes_;
    // Whole rows lie side by side, and make one piece.
    for (Int row = begin; row < end; row += strips_ == 1 ? run_ : row_) {
      visit(strips_ == 1 ? Place(begin, end) : InRow(task, row));
    }
  }

 private:
  static PORTABLE Int Parts(Int whole, Int part) { return (whole + part - 1) / part; }

  PORTABLE Int RunEnd(Int task) const { return (task / strips_ + 1) * run_; }

  PORTABLE Piece InRow(Int task, Int row) const {
    const Int column = task % strips_ * strip_;
    return Place(row + column, row + (column + strip_ < row_ ? column + strip_ : row_));
  }

  // Both are counted in the direction of the walk.
  PORTABLE Piece Place(Int begin, Int end) const {
    if (end > bytes_) end = bytes_;
    if (begin >= end) return {0, 0};
    return {backward_ ? bytes_ - end : begin, end - begin};
  }

  Int bytes_;
  Int row_;
  bool backward_;
  Int strips_;
  Int strip_;
  Int run_;
};

}  // namespace tensord::kernels::bytes
