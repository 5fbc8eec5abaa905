#include "kernels/cpu/native/code.h"

#include <hwy/targets.h>

#if HWY_ARCH_X86_64

#include <xbyak/xbyak.h>

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "kernels/arithmetic.h"
#include "kernels/ir/check.h"

namespace tensord::kernels::cpu::native {
namespace {

using Op = Node::Op;
using Xbyak::Zmm;

constexpr int kVectorBytes = 64;
// The other four take an instruction's constants, which are loaded for each use.
constexpr int kValueRegisters = 28;
constexpr int kMostSideBySide = 4;
// Bounds the pause and the memory. A longer kernel waits for arithmetic, however it is run.
constexpr size_t kMostInstructions = 512;
constexpr int64_t kPageBytes = 4096;

bool IsUniform(const Node& node) { return node.op == Op::kUniform || node.op == Op::kConstant; }

// A term's instructions in order, each with a slot that no live value is in.
class Listing {
 public:
  explicit Listing(const Node& root) {
    Visit(root);
    std::vector<int> free;
    for (const Node* node : nodes_) {
      if (free.empty()) free.push_back(slot_count_++);
      slots_[node] = free.back();
      free.pop_back();
      for (const Term& arg : node->args) {
        if (!IsUniform(*arg) && --uses_[arg.get()] == 0) free.push_back(slots_[arg.get()]);
      }
    }
  }

  std::span<const Node* const> nodes() const { return nodes_; }
  // How many vectors the registers have room for, which may be none. Their chains then overlap.
  int side_by_side() const { return std::min(kValueRegisters / slot_count_, kMostSideBySide); }
  Zmm RegisterOf(const Node& node, int vector) const {
    return Zmm(vector * slot_count_ + slots_.at(&node));
  }

 private:
  void Visit(const Node& node) {
    if (IsUniform(node) || uses_[&node]++ > 0) return;
    for (const Term& arg : node.args) Visit(*arg);
    nodes_.push_back(&node);
  }

  std::vector<const Node*> nodes_;
  absl::flat_hash_map<const Node*, int> uses_;
  absl::flat_hash_map<const Node*, int> slots_;
  int slot_count_ = 0;
};

class Assembler final : public Xbyak::CodeGenerator {
 public:
  enum class Store : uint8_t { kPlain, kStreaming, kMasked };

  // clang's UBSan reads the bytes before any function that it calls.
  Assembler() : CodeGenerator(kPageBytes, Xbyak::AutoGrow) {
    dq(0);
    dq(0);
  }

  // Adds a Loop, and gives its offset.
  size_t AddLoop(const Group& group, Store store) {
    const Listing listing(*group.term);
    const int vectors = listing.side_by_side();
    const size_t start = getSize();
    Xbyak::Label whole;
    Xbyak::Label rest;
    Xbyak::Label done;
    shl(end_, 2);
    xor_(at_, at_);

    L(whole);
    lea(r8, ptr[at_ + vectors * kVectorBytes]);
    cmp(r8, end_);
    ja(rest, T_NEAR);
    for (const uint16_t entry : group.ahead) {
      mov(rax, Entry(entry));
      for (int vector = 0; vector < vectors; ++vector) prefetcht0(At(rax, vector));
    }
    AddBody(listing, vectors, store);
    mov(at_, r8);
    jmp(whole, T_NEAR);

    // One vector at a time, with a bit of k1 for each element that is left.
    L(rest);
    mov(rax, end_);
    sub(rax, at_);
    jle(done, T_NEAR);
    shr(eax, 2);
    mov(r8d, -1);
    bzhi(r8d, r8d, eax);
    kmovw(k1, r8d);
    AddBody(listing, 1, Store::kMasked);
    add(at_, kVectorBytes);
    jmp(rest, T_NEAR);

    L(done);
    vzeroupper();
    ret();
    return start;
  }

  void Finish() {
    for (auto& [bits, label] : constants_) {
      L(label);
      dd(bits);
    }
    readyRE();
  }

 private:
  Xbyak::Address Entry(uint32_t entry) const { return ptr[table_ + entry * sizeof(void*)]; }
  Xbyak::Address At(const Xbyak::Reg64& tile, int vector) const {
    return ptr[tile + at_ + vector * kVectorBytes];
  }

  void AddBody(const Listing& listing, int vectors, Store store) {
    for (const Node* node : listing.nodes()) {
      if (node->op == Op::kTile) mov(rax, Entry(node->detail));
      for (int i = 0; i < std::ssize(node->args); ++i) {
        if (IsUniform(*node->args[i])) Broadcast(Zmm(kValueRegisters + i), *node->args[i]);
      }
      for (int vector = 0; vector < vectors; ++vector) {
        const Zmm to = listing.RegisterOf(*node, vector);
        absl::InlinedVector<Zmm, 4> args;
        for (const Term& arg : node->args) {
          args.push_back(IsUniform(*arg) ? Zmm(kValueRegisters + static_cast<int>(args.size()))
                                         : listing.RegisterOf(*arg, vector));
        }
        if (node->op != Op::kTile) {
          Compute(*node, to, args);
        } else {
          vmovups(store == Store::kMasked ? to | k1 | T_z : to, At(rax, vector));
        }
      }
    }
    for (int vector = 0; vector < vectors; ++vector) {
      const Zmm result = listing.RegisterOf(*listing.nodes().back(), vector);
      if (store == Store::kPlain) vmovups(At(out_, vector), result);
      if (store == Store::kStreaming) vmovntps(At(out_, vector), result);
      if (store == Store::kMasked) vmovups(At(out_, vector) | k1, result);
    }
  }

  void Broadcast(const Zmm& to, const Node& node) {
    if (node.op == Op::kConstant) return vbroadcastss(to, dword[rip + constants_[node.detail]]);
    mov(rax, Entry(node.detail));
    vbroadcastss(to, dword[rax]);
  }

  // `to` is none of the args.
  void Compute(const Node& node, const Zmm& to, std::span<const Zmm> x) {
    constexpr uint8_t kSecondWhereThirdElseFirst = 0xd8;
    if (x.size() == 3) vmovaps(to, x[0]);
    if (node.op == Op::kSelect) vcmpps(k2, x[0], x[1], node.detail);
    // clang-format off
    switch (node.op) {
      case Op::kAdd: return vaddps(to, x[0], x[1]);
      case Op::kSubtract: return vsubps(to, x[0], x[1]);
      case Op::kMultiply: return vmulps(to, x[0], x[1]);
      case Op::kDivide: return vdivps(to, x[0], x[1]);
      case Op::kSqrt: return vsqrtps(to, x[0]);
      case Op::kLesser: return vminps(to, x[0], x[1]);
      case Op::kGreater: return vmaxps(to, x[0], x[1]);
      case Op::kAnd: return vandps(to, x[0], x[1]);
      case Op::kXor: return vxorps(to, x[0], x[1]);
      case Op::kTimesPowerOfTwo: return vscalefps(to, x[0], x[1]);
      case Op::kPowerOfTwo: return vpslld(to, x[0], 23);
      case Op::kMulAdd: return vfmadd213ps(to, x[1], x[2]);
      case Op::kNegMulAdd: return vfnmadd213ps(to, x[1], x[2]);
      case Op::kMergeBits: return vpternlogd(to, x[1], x[2], kSecondWhereThirdElseFirst);
      case Op::kSelect: return vblendmps(to | k2, x[3], x[2]);
      default: TENSORD_CHECK(false);
    }
    // clang-format on
  }

  // A Loop's arguments, and then the place in the tile. The last two count bytes.
  const Xbyak::Reg64 out_ = rdi;
  const Xbyak::Reg64 table_ = rsi;
  const Xbyak::Reg64 end_ = rdx;
  const Xbyak::Reg64 at_ = rcx;
  std::map<uint32_t, Xbyak::Label> constants_;
};

}  // namespace

bool IsAvailable() {
  static const bool kHasAvx512 = (hwy::SupportedTargets() & HWY_AVX3) != 0;
  return kHasAvx512;
}

Code Assemble(std::span<const Group> groups) try {
  using Store = Assembler::Store;
  size_t instructions = 0;
  for (const Group& group : groups) {
    const Listing listing(*group.term);
    instructions += listing.nodes().size();
    if (listing.side_by_side() == 0 || instructions > kMostInstructions) return {};
  }
  const auto assembler = std::make_shared<Assembler>();
  std::vector<size_t> offsets;
  for (const Group& group : groups) offsets.push_back(assembler->AddLoop(group, Store::kPlain));
  const size_t streaming = assembler->AddLoop(groups.front(), Store::kStreaming);
  assembler->Finish();

  const auto loop_at = [&](size_t offset) {
    return reinterpret_cast<Loop>(assembler->getCode<uint8_t*>() + offset);
  };
  Code code = {.memory = assembler,
               .bytes = RoundUp(sizeof(Assembler) + assembler->getSize(), kPageBytes)};
  for (const size_t offset : offsets) code.loops.push_back({loop_at(offset)});
  code.loops.front().streaming = loop_at(streaming);
  assembler->resetSize();  // Frees its list of labels' uses, and leaves the code.
  return code;
} catch (const Xbyak::Error& error) {
  TENSORD_CHECK(error == Xbyak::ERR_CANT_PROTECT || error == Xbyak::ERR_CANT_ALLOC);
  return {};
}

}  // namespace tensord::kernels::cpu::native

#else

namespace tensord::kernels::cpu::native {

bool IsAvailable() { return false; }
Code Assemble(std::span<const Group> /*groups*/) { return {}; }

}  // namespace tensord::kernels::cpu::native

#endif
