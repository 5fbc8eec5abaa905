// What composition cannot express, and a numerical library does.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tensord::ir {

// Operands are float32, float64, complex64 or complex128, and results have their dtype unless said
// otherwise. `k` is the launch's parameter.
enum class Routine : uint8_t {
  // Of a stack of matrices, which may be empty. The output has all of the first result, then all of
  // the second, and so on. A real result among complex ones is stored as complex.
  kCholesky,  // The upper factor, from the upper triangle, if k is 1. Otherwise the lower.
  kInverse,
  kSolve,  // The second operand has k columns, and a matrix for each of the first.
  kDet,
  kSlogdet,    // (sign, logarithm)
  kQr,         // (Q, R), with a square Q if k is 1.
  kSvd,        // (U, S, Vh), with a square U and Vh if k is 1.
  kSvdValues,  // S alone.
  kEigh,       // (values, vectors), from the lower triangle.
  kEighValues,
  kEig,  // (values, vectors), both complex.
  kEigValues,

  // Unscaled Fourier transforms along the last axis, which is k long in the result.
  kFft,
  kInverseFft,
  kRealFft,         // Of a real signal of length n: all frequencies, or the first n / 2 + 1.
  kInverseRealFft,  // The real signal that has these k / 2 + 1 frequencies.
};

// Its output then has each problem's results together.
constexpr bool HasOneResult(Routine routine) {
  using enum Routine;
  return routine <= kDet || routine == kSvdValues || routine == kEighValues ||
         routine >= kEigValues;
}

constexpr std::string_view Name(Routine routine) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"cholesky", "inv", "solve", "det", "slogdet", "qr", "svd", "svdvals", "eigh", "eigvalsh",
       "eig", "eigvals", "fft", "ifft", "rfft", "irfft"});
  return kNames[static_cast<size_t>(routine)];
}

// LAPACK counts in 32 bits: the elements of each matrix that it reads or writes, workspaces of 32
// times a side, and for an SVD or an eigendecomposition one of 6 times the shorter side squared.
inline constexpr int64_t kMaxMatrixElements = (int64_t{1} << 31) - 1;
inline constexpr int64_t kMaxMatrixSide = int64_t{1} << 25;
inline constexpr int64_t kMaxSpectrumSize = int64_t{1} << 14;

// Keeps the tables of a transform small.
inline constexpr int64_t kMaxFftLength = int64_t{1} << 30;

}  // namespace tensord::ir
