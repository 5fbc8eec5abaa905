// Types and memory. Every shader starts with this. A function that is never called is dropped, so a
// shader asks for no feature of a device that it does not use.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

#define UNROLL [[unroll]]
#define ROLLED [[dont_unroll]]

#define i32 int
#define i64 int64_t
#define u32 uint
#define u64 uint64_t
#define f32 float
#define f64 double
#define c64 vec2
#define c128 dvec2

// A tensor is reached by its address. No descriptor is bound, so none limits its size.
#define POINTER(bytes) layout(buffer_reference, std430, buffer_reference_align = bytes)
POINTER(1) buffer At1 { uint8_t bits; };
POINTER(2) buffer At2 { uint16_t bits; };
POINTER(4) buffer At4 { u32 bits; };
POINTER(8) buffer At8 { uvec2 bits; };
POINTER(16) buffer At16 { uvec4 bits; };
// For what several threads change at once.
POINTER(4) coherent buffer Shared4 { u32 bits; };
POINTER(8) coherent buffer Shared8 { u64 bits; };

uvec2 Read1(u64 at) { return uvec2(u32(At1(at).bits), 0); }
uvec2 Read2(u64 at) { return uvec2(u32(At2(at).bits), 0); }
uvec2 Read4(u64 at) { return uvec2(At4(at).bits, 0); }
uvec2 Read8(u64 at) { return At8(at).bits; }
uvec4 Read16(u64 at) { return At16(at).bits; }
void Write1(u64 at, uvec2 bits) { At1(at).bits = uint8_t(bits.x); }
void Write2(u64 at, uvec2 bits) { At2(at).bits = uint16_t(bits.x); }
void Write4(u64 at, uvec2 bits) { At4(at).bits = bits.x; }
void Write8(u64 at, uvec2 bits) { At8(at).bits = bits; }
void Write16(u64 at, uvec4 bits) { At16(at).bits = bits; }

uvec2 Bits(i32 x) { return uvec2(x, 0); }
uvec2 Bits(u32 x) { return uvec2(x, 0); }
uvec2 Bits(i64 x) { return unpackUint2x32(u64(x)); }
uvec2 Bits(u64 x) { return unpackUint2x32(x); }
uvec2 Bits(f32 x) { return uvec2(floatBitsToUint(x), 0); }
uvec2 Bits(f64 x) { return unpackDouble2x32(x); }
uvec2 Bits(c64 x) { return floatBitsToUint(x); }
uvec4 Bits(c128 x) { return uvec4(Bits(x.x), Bits(x.y)); }

// Each looks at as many low bits as its dtype has.
u32 As_bool(uvec2 bits) { return bits.x & 0xff; }
i32 As_int8(uvec2 bits) { return i32(bits.x << 24) >> 24; }
i32 As_int16(uvec2 bits) { return i32(bits.x << 16) >> 16; }
i32 As_int32(uvec2 bits) { return i32(bits.x); }
i64 As_int64(uvec2 bits) { return i64(packUint2x32(bits)); }
u32 As_uint8(uvec2 bits) { return bits.x & 0xff; }
u32 As_uint16(uvec2 bits) { return bits.x & 0xffff; }
u32 As_uint32(uvec2 bits) { return bits.x; }
u64 As_uint64(uvec2 bits) { return packUint2x32(bits); }
u32 As_float16(uvec2 bits) { return bits.x & 0xffff; }
u32 As_bfloat16(uvec2 bits) { return bits.x & 0xffff; }
f32 As_float32(uvec2 bits) { return uintBitsToFloat(bits.x); }
f64 As_float64(uvec2 bits) { return packDouble2x32(bits); }
c64 As_complex64(uvec2 bits) { return uintBitsToFloat(bits); }
c128 As_complex128(uvec4 bits) { return c128(As_float64(bits.xy), As_float64(bits.zw)); }

// The position of the highest bit that is set; -1 for 0.
int TopBit(u32 x) { return findMSB(x); }
int TopBit(u64 x) { return x >> 32 != 0 ? 32 + findMSB(u32(x >> 32)) : findMSB(u32(x)); }

u32 HighProduct(u32 x, u32 y) {
  u32 high, low;
  umulExtended(x, y, high, low);
  return high;
}

u64 HighProduct(u64 x, u64 y) {
  const u64 low = 0xffffffffUL;
  const u64 first = (x >> 32) * (y & low) + ((x & low) * (y & low) >> 32);
  const u64 second = (x & low) * (y >> 32) + (first & low);
  return (x >> 32) * (y >> 32) + (first >> 32) + (second >> 32);
}

layout(local_size_x = kThreads) in;

// As emit::Dispatch.
layout(push_constant) uniform Dispatch {
  u64 first_block;
  u32 team_width;
};

u64 BlockIndex() { return first_block + gl_WorkGroupID.x; }
u64 ThreadIndex() { return BlockIndex() * kThreads + gl_LocalInvocationIndex; }

// The threads of a block that differ only in x are a team.
uvec2 BlockShape() { return uvec2(team_width, u32(kThreads) >> findMSB(team_width)); }
uvec2 Place() {
  const u32 thread = gl_LocalInvocationIndex;
  return uvec2(thread & (team_width - 1), thread >> findMSB(team_width));
}
u64 TeamIndex() { return BlockIndex() * BlockShape().y + Place().y; }

// The axes of a block.
const int kAlong = 0;
const int kAcross = 1;
