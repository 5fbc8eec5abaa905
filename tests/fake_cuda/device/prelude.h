// What NVRTC gives a kernel, for g++. It follows abi.h, and includes nothing so as to compile fast.
#pragma once

// g++ does not instrument what a call copies to or from memory, so a kernel makes only the calls
// that it asks for.
#define __global__ __attribute__((flatten, noinline))
#define __device__
#define __host__
#define __constant__ const
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((flatten, noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((condition) ? void() : fake_cuda::Trap())
// A module's .bss is the running block's shared memory. `used` keeps g++ from taking it for zeros.
#define __shared__ __attribute__((used)) static

#define threadIdx (fake_cuda::Get(fake_cuda::Builtin::kThreadIdx))
#define blockIdx (fake_cuda::Get(fake_cuda::Builtin::kBlockIdx))
#define blockDim (fake_cuda::Get(fake_cuda::Builtin::kBlockDim))
#define gridDim (fake_cuda::Get(fake_cuda::Builtin::kGridDim))
constexpr int warpSize = 32;

using size_t = unsigned long;
using ptrdiff_t = long;
extern "C" void* memcpy(void*, const void*, size_t);
extern "C" void* memset(void*, int, size_t);

namespace fake_cuda {

using U64 = unsigned long long;

template <typename T>
struct Exactly {
  using Type = T;
};

template <typename Signature>
struct Caller;

template <typename... Parameters>
struct Caller<void(Parameters...)> {
  template <void (*kernel)(Parameters...), unsigned... i>
  __attribute__((no_sanitize("thread", "undefined"))) static void Run(void* const* values) {
    kernel(*static_cast<Parameters*>(values[i])...);
  }
  static constexpr unsigned kBytes[] = {sizeof(Parameters)..., 0};
  template <void (*kernel)(Parameters...)>
  static constexpr Entry kEntry = {Run<kernel, __integer_pack(sizeof...(Parameters))...>, kBytes};
};

// A lane outside the caller's group of `width` gives the caller its own value.
template <typename T>
T Shuffle(unsigned mask, T value, int source, int width) {
  U64 bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  const bool inside = (source & -width) == (Lane() & -width);
  bits = Meet(Collective::kShuffle, mask, bits, inside ? source : Lane());
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}

// A block's threads switch only where they wait, and other grids that race are caught by clocks.
template <typename T>
__attribute__((no_sanitize("thread"), noipa)) T Replace(T* address, T value) {
  const T old = *address;
  *address = value;
  return old;
}
template <typename T>
__attribute__((no_sanitize("thread"), noipa)) T Peek(T* address) {
  return *address;
}
template <typename T, typename Update>
T Atomically(T* address, Update update) {
  CheckAtomic(address, sizeof(T));
  return Replace<T>(address, update(Peek(address)));
}

template <typename T>
T WrappingSum(T a, T b) {
  __builtin_add_overflow(a, b, &a);
  return a;
}
inline float WrappingSum(float a, float b) { return a + b; }
inline double WrappingSum(double a, double b) { return a + b; }

}  // namespace fake_cuda

#define FAKE_CUDA_ENTRY(name)                       \
  extern "C" __attribute__((visibility("default"))) \
  const fake_cuda::Entry fake_cuda_entry_##name = fake_cuda::Caller<decltype(name)>::kEntry<name>;

// Vector types.

#define FAKE_CUDA_VECTORS(name, T)                             \
  struct alignas(2 * sizeof(T)) name##2 {                      \
    T x, y;                                                    \
  };                                                           \
  struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) name##4 { \
    T x, y, z, w;                                              \
  };                                                           \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }   \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
FAKE_CUDA_VECTORS(char, signed char)
FAKE_CUDA_VECTORS(uchar, unsigned char)
FAKE_CUDA_VECTORS(short, short)
FAKE_CUDA_VECTORS(ushort, unsigned short)
FAKE_CUDA_VECTORS(int, int)
FAKE_CUDA_VECTORS(uint, unsigned)
FAKE_CUDA_VECTORS(longlong, long long)
FAKE_CUDA_VECTORS(ulonglong, unsigned long long)
FAKE_CUDA_VECTORS(float, float)
FAKE_CUDA_VECTORS(double, double)

// Barriers and warps.

inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return fake_cuda::Barrier(line, vote);
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return fake_cuda::Barrier(line, vote) != 0;
}
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) {
  return fake_cuda::Barrier(line, !vote) == 0;
}
inline void __syncthreads(int line = __builtin_LINE()) { fake_cuda::Barrier(line, false); }
inline void __syncwarp(unsigned mask = ~0U) {
  fake_cuda::Meet(fake_cuda::Collective::kSyncWarp, mask, 0, 0);
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return fake_cuda::Meet(fake_cuda::Collective::kBallot, mask, vote != 0, 0);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
[[noreturn]] inline void __trap() { fake_cuda::Trap(); }

// As in CUDA's overloads, a narrow integer travels as an int.
template <typename T>
auto __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return fake_cuda::Shuffle(mask, +value, (fake_cuda::Lane() & -width) | (lane & (width - 1)),
                            width);
}
template <typename T>
auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return fake_cuda::Shuffle(mask, +value, fake_cuda::Lane() - (delta & 31), width);
}
template <typename T>
auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return fake_cuda::Shuffle(mask, +value, fake_cuda::Lane() + (delta & 31), width);
}
// Alone among the shuffles, it may read from an earlier group.
template <typename T>
auto __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  const int source = fake_cuda::Lane() ^ (bits & 31);
  return fake_cuda::Shuffle(mask, +value, source, source < fake_cuda::Lane() ? 32 : width);
}

// Memory.

#define FAKE_CUDA_LOAD(name) \
  template <typename T>      \
  T name(const T* address) { \
    return *address;         \
  }
FAKE_CUDA_LOAD(__ldg)
FAKE_CUDA_LOAD(__ldcg)
FAKE_CUDA_LOAD(__ldcs)
template <typename T>
void __stcs(T* address, typename fake_cuda::Exactly<T>::Type value) {
  *address = value;
}

#define FAKE_CUDA_ATOMIC(name, result)                                    \
  template <typename T>                                                   \
  T name(T* address, typename fake_cuda::Exactly<T>::Type value) {        \
    return fake_cuda::Atomically(address, [=](T old) { return result; }); \
  }
FAKE_CUDA_ATOMIC(atomicAdd, fake_cuda::WrappingSum(old, value))
FAKE_CUDA_ATOMIC(atomicSub, 0U + old - value)
FAKE_CUDA_ATOMIC(atomicExch, value)
FAKE_CUDA_ATOMIC(atomicMin, value < old ? value : old)
FAKE_CUDA_ATOMIC(atomicMax, value > old ? value : old)
FAKE_CUDA_ATOMIC(atomicAnd, (old & value))
FAKE_CUDA_ATOMIC(atomicOr, old | value)
FAKE_CUDA_ATOMIC(atomicXor, old ^ value)
FAKE_CUDA_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
template <typename T>
T atomicCAS(T* address, typename fake_cuda::Exactly<T>::Type expected,
            typename fake_cuda::Exactly<T>::Type value) {
  return fake_cuda::Atomically(address, [=](T old) { return old == expected ? value : old; });
}

// Bits and integers.

#define FAKE_CUDA_BIT_CAST(name, From, To) \
  inline To name(From x) { return __builtin_bit_cast(To, x); }
FAKE_CUDA_BIT_CAST(__float_as_int, float, int)
FAKE_CUDA_BIT_CAST(__float_as_uint, float, unsigned)
FAKE_CUDA_BIT_CAST(__int_as_float, int, float)
FAKE_CUDA_BIT_CAST(__uint_as_float, unsigned, float)
FAKE_CUDA_BIT_CAST(__double_as_longlong, double, long long)
FAKE_CUDA_BIT_CAST(__longlong_as_double, long long, double)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return fake_cuda::U64{a} * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}

// Mathematics, from the host's libm.

#define FAKE_CUDA_UNARY(name)      \
  extern "C" double name(double);  \
  extern "C" float name##f(float); \
  inline float name(float x) { return name##f(x); }
#define FAKE_CUDA_BINARY(name)            \
  extern "C" double name(double, double); \
  extern "C" float name##f(float, float); \
  inline float name(float x, float y) { return name##f(x, y); }
FAKE_CUDA_UNARY(acos)
FAKE_CUDA_UNARY(acosh)
FAKE_CUDA_UNARY(asin)
FAKE_CUDA_UNARY(asinh)
FAKE_CUDA_UNARY(atan)
FAKE_CUDA_UNARY(atanh)
FAKE_CUDA_UNARY(cbrt)
FAKE_CUDA_UNARY(ceil)
FAKE_CUDA_UNARY(cos)
FAKE_CUDA_UNARY(cosh)
FAKE_CUDA_UNARY(erf)
FAKE_CUDA_UNARY(erfc)
FAKE_CUDA_UNARY(exp)
FAKE_CUDA_UNARY(exp10)
FAKE_CUDA_UNARY(exp2)
FAKE_CUDA_UNARY(expm1)
FAKE_CUDA_UNARY(fabs)
FAKE_CUDA_UNARY(floor)
FAKE_CUDA_UNARY(lgamma)
FAKE_CUDA_UNARY(log)
FAKE_CUDA_UNARY(log10)
FAKE_CUDA_UNARY(log1p)
FAKE_CUDA_UNARY(log2)
FAKE_CUDA_UNARY(nearbyint)
FAKE_CUDA_UNARY(rint)
FAKE_CUDA_UNARY(round)
FAKE_CUDA_UNARY(sin)
FAKE_CUDA_UNARY(sinh)
FAKE_CUDA_UNARY(sqrt)
FAKE_CUDA_UNARY(tan)
FAKE_CUDA_UNARY(tanh)
FAKE_CUDA_UNARY(tgamma)
FAKE_CUDA_UNARY(trunc)
FAKE_CUDA_BINARY(atan2)
FAKE_CUDA_BINARY(copysign)
FAKE_CUDA_BINARY(fmax)
FAKE_CUDA_BINARY(fmin)
FAKE_CUDA_BINARY(fmod)
FAKE_CUDA_BINARY(hypot)
FAKE_CUDA_BINARY(nextafter)
FAKE_CUDA_BINARY(pow)
FAKE_CUDA_BINARY(remainder)

extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
inline float fma(float x, float y, float z) { return fmaf(x, y, z); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return 1 / sqrt(double{x}); }
inline float rsqrt(float x) { return rsqrtf(x); }

bool isnan(auto x) { return __builtin_isnan(x); }
bool isinf(auto x) { return __builtin_isinf(x); }
bool isfinite(auto x) { return __builtin_isfinite(x); }
bool signbit(auto x) { return __builtin_signbit(x); }

auto abs(auto x) { return x < 0 ? -x : x + 0; }
inline long long llabs(long long x) { return abs(x); }
// A NaN gives way to the other operand.
template <typename A, typename B, typename T = decltype(A() + B())>
T min(A a, B b) {
  return T(a) < T(b) || b != b ? T(a) : T(b);
}
template <typename A, typename B, typename T = decltype(A() + B())>
T max(A a, B b) {
  return T(a) > T(b) || b != b ? T(a) : T(b);
}
