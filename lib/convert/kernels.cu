/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The scatter kernels, which copy each packet to its slot and convert its samples on the way.
 *
 * Work is cut by output: a thread makes aligned 16-byte chunks, whichever packets they belong to,
 * so that small packets fill a warp as well as large ones. Input of any alignment is read as
 * aligned words and shifted. Only a chunk that a slot covers in part goes a sample at a time. */
#include "convert/kernels.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace {

struct Chunk {
  const uint8_t *from; /* The packet. */
  uint8_t *to;         /* The slot. */
  int begin;           /* Of the chunk in the slot. Negative where the slot starts inside it. */
  bool whole;
};

__device__ __forceinline__ uint32_t find_move(const DqMoveLaunch &launch, uint32_t number) {
  return (uint32_t)((uint64_t)number * launch.reciprocal >> launch.shift);
}

__device__ __forceinline__ Chunk find_chunk(const DqMoveLaunch &launch, uint32_t number) {
  Chunk chunk = {nullptr, nullptr, (int)launch.out_size, false};
  if (number < launch.total) {
    uint32_t move = find_move(launch, number);
    ulonglong2 pair = __ldg((const ulonglong2 *)launch.moves + move);
    chunk.from = (const uint8_t *)pair.x;
    chunk.to = (uint8_t *)pair.y;
    chunk.begin = (int)((number - move * launch.chunks) * 16 - ((uint32_t)pair.y & 15));
    chunk.whole = chunk.begin >= 0 && chunk.begin + 16 <= (int)launch.out_size;
  }
  return chunk;
}

/* A kernel needs as many registers as the functions that it calls. The kernels for integers
 * therefore call a version without the code for @encoded inputs. */
template <bool encoded>
__device__ __noinline__ void make_slowly(const DqMoveLaunch &launch, uint32_t number) {
  const Chunk chunk = find_chunk(launch, number);
  const int begin = max(chunk.begin, 0), end = min(chunk.begin + 16, (int)launch.out_size);
  if (!chunk.from || launch.how.output == DQ_OUTPUT_SAME) {
    for (int i = begin; i < end; i++)
      chunk.to[i] = chunk.from ? chunk.from[i] : 0;
    return;
  }
  const int unit = (int)dq_output_size(launch.how.output);
  for (int i = begin / unit; i < end / unit; i++) {
    if constexpr (encoded)
      dq_sample_convert_encoded(&launch.how, chunk.from, chunk.to, i);
    else
      dq_sample_convert_integer(&launch.how, chunk.from, chunk.to, i);
  }
}

struct Copier {
  static constexpr bool is_encoded = false;
  uint4 low, high;

  __device__ __forceinline__ void load(const DqConversion &, const Chunk &chunk) {
    uintptr_t address = (uintptr_t)chunk.from + chunk.begin;
    const uint4 *aligned = (const uint4 *)(address & ~(uintptr_t)15);
    low = __ldg(aligned);
    if (address & 15)
      high = __ldg(aligned + 1);
  }

  __device__ __forceinline__ uint4 make(const DqConversion &, const Chunk &chunk, const float *) {
    uint32_t skip = ((uint32_t)(uintptr_t)chunk.from + chunk.begin) & 15;
    uint32_t w[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    if (skip == 0)
      return low;
#pragma unroll
    for (int i = 0; i < 6; i++)
      w[i] = skip & 8 ? w[i + 2] : w[i];
#pragma unroll
    for (int i = 0; i < 5; i++)
      w[i] = skip & 4 ? w[i + 1] : w[i];
    return {__funnelshift_r(w[0], w[1], 8 * skip), __funnelshift_r(w[1], w[2], 8 * skip),
            __funnelshift_r(w[2], w[3], 8 * skip), __funnelshift_r(w[3], w[4], 8 * skip)};
  }
};

__device__ __forceinline__ uint32_t saturate(float value, int low, int high) {
  return (uint32_t)min(max(__float2int_rn(value), low), high);
}

/* Word @i of a chunk whose values are @v. */
template <DqOutput output, typename Real>
__device__ __forceinline__ uint32_t pack(const Real *v, int i) {
  if constexpr (output == DQ_OUTPUT_F32) {
    return __float_as_uint((float)v[i]);
  } else if constexpr (output == DQ_OUTPUT_F64) {
    return i % 2 ? __double2hiint(v[i / 2]) : __double2loint(v[i / 2]);
  } else if constexpr (output == DQ_OUTPUT_S32) {
    return __double2int_rn(v[i]);
  } else if constexpr (output == DQ_OUTPUT_F16) {
    __half2_raw pair = __floats2half2_rn(v[2 * i], v[2 * i + 1]);
    return pair.x | (uint32_t)pair.y << 16;
  } else if constexpr (output == DQ_OUTPUT_BF16) {
    __nv_bfloat162_raw pair = __floats2bfloat162_rn(v[2 * i], v[2 * i + 1]);
    return pair.x | (uint32_t)pair.y << 16;
  } else if constexpr (output == DQ_OUTPUT_U8) {
    return saturate(v[4 * i], 0, 255) | saturate(v[4 * i + 1], 0, 255) << 8 |
           saturate(v[4 * i + 2], 0, 255) << 16 | saturate(v[4 * i + 3], 0, 255) << 24;
  } else {
    const int low = output == DQ_OUTPUT_S16 ? INT16_MIN : 0, high = low + UINT16_MAX;
    return (saturate(v[2 * i], low, high) & 0xFFFF) | saturate(v[2 * i + 1], low, high) << 16;
  }
}

/* For chunks of @samples samples whose input fits in @words words. An input that is @encoded is
 * Mono12Packed or block floating point. Its chunks must begin with a pair, or lie within a block.
 */
template <DqOutput output, int samples, int words, typename Real, bool encoded = false>
struct Converter {
  static constexpr bool is_encoded = encoded;
  uint32_t w[words + 1], exponent;

  static __device__ __forceinline__ bool has_blocks(const DqConversion &how) {
    return encoded && how.input == DQ_INPUT_BFP;
  }

  static __device__ __forceinline__ uint32_t first_sample(const Chunk &chunk) {
    return (uint32_t)chunk.begin / (16 / samples);
  }

  static __device__ __forceinline__ bool is_aligned(const DqConversion &how, const Chunk &chunk) {
    return (first_sample(chunk) & (has_blocks(how) ? samples - 1 : 1)) == 0;
  }

  static __device__ __forceinline__ uint32_t first_bit(const DqConversion &how,
                                                       const Chunk &chunk) {
    const uint32_t exponents = has_blocks(how) ? first_sample(chunk) / DQ_BFP_SAMPLES + 1 : 0;
    return (((uint32_t)(uintptr_t)chunk.from & 3) + exponents) * 8 + first_sample(chunk) * how.bits;
  }

  __device__ __forceinline__ void load(const DqConversion &how, const Chunk &chunk) {
    const uint32_t bit = first_bit(how, chunk), needed = bit % 32 + samples * how.bits;
    const uint32_t *at = (const uint32_t *)((uintptr_t)chunk.from & ~(uintptr_t)3) + bit / 32;
#pragma unroll
    for (int i = 0; i <= words; i++)
      w[i] = i == 0 || 32 * i < needed ? __ldg(at + i) : 0;
    if (has_blocks(how))
      exponent =
          __ldg(chunk.from + first_sample(chunk) / DQ_BFP_SAMPLES * dq_conversion_group_size(&how));
  }

  /* Gives each sample at the top of a word, by shifting them through @w. */
  __device__ __forceinline__ void split(const DqConversion &how, uint32_t skip, uint32_t *tops) {
    if (encoded ? has_blocks(how) : how.big_endian) {
#pragma unroll
      for (int i = 0; i <= words; i++)
        w[i] = __byte_perm(w[i], 0, 0x0123);
#pragma unroll
      for (int s = 0; s < samples; s++) {
#pragma unroll
        for (int i = 0; i < words; i++)
          w[i] = __funnelshift_lc(w[i + 1], w[i], s ? how.bits : skip);
        tops[s] = w[0];
      }
    } else {
#pragma unroll
      for (int s = 0; s < samples; s++) {
#pragma unroll
        for (int i = 0; i < words; i++)
          w[i] = __funnelshift_rc(w[i], w[i + 1], s ? how.bits : skip);
        tops[s] = w[0] << (32 - how.bits);
      }
    }
  }

  __device__ __forceinline__ uint4 make(const DqConversion &how, const Chunk &chunk,
                                        const float *levels) {
    const uint32_t down = 32 - how.bits;
    uint32_t tops[samples];
    Real v[samples];
    split(how, first_bit(how, chunk) % 32, tops);
    if (has_blocks(how)) {
#pragma unroll
      for (int s = 0; s < samples; s++)
        v[s] = (Real)(int32_t)((uint32_t)((int32_t)tops[s] >> down) << (exponent & 15));
    } else if (encoded) {
#pragma unroll
      for (int s = 0; s < samples; s++)
        v[s] = (Real)(s % 2 ? tops[s] >> 20 : dq_sample_mend_u12_packed(tops[s] >> 20));
    } else if (how.is_signed) {
#pragma unroll
      for (int s = 0; s < samples; s++)
        v[s] = (Real)((int32_t)tops[s] >> down);
    } else if (how.has_levels) {
#pragma unroll
      for (int s = 0; s < samples; s++)
        v[s] = sizeof(Real) == 4 ? levels[tops[s] >> down] : (Real)how.levels[tops[s] >> down];
    } else {
#pragma unroll
      for (int s = 0; s < samples; s++)
        v[s] = (Real)(tops[s] >> down);
    }
    const Real bias = sizeof(Real) == 4 ? (Real)how.bias32 : (Real)how.bias;
    const Real scale = sizeof(Real) == 4 ? (Real)how.scale32 : (Real)how.scale;
#pragma unroll
    for (int s = 0; s < samples; s++)
      v[s] = (v[s] + bias) * scale;
    return {pack<output>(v, 0), pack<output>(v, 1), pack<output>(v, 2), pack<output>(v, 3)};
  }
};

__device__ __forceinline__ uint32_t chunk_number(int step) {
  return (blockIdx.x * DQ_THREAD_CHUNKS + step) * DQ_BLOCK_THREADS + threadIdx.x;
}

/* Without this, a block would wait for memory twice: for its moves, and then for their packets.
 * From further ahead than this, the lines are gone again before they are used. */
__device__ __forceinline__ void prefetch_moves(const DqMoveLaunch &launch) {
  constexpr uint32_t BLOCKS_AHEAD = 400, MOVES_A_LINE = 128 / sizeof(DqMove);
  constexpr uint32_t BLOCK = DQ_BLOCK_THREADS * DQ_THREAD_CHUNKS;
  const uint32_t first = (blockIdx.x + BLOCKS_AHEAD) * BLOCK, own = threadIdx.x * MOVES_A_LINE;
  if (first + BLOCK < launch.total && (uint64_t)own * launch.chunks < BLOCK)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(launch.moves + find_move(launch, first) + own));
}

template <typename Maker> __device__ __forceinline__ void run(const DqMoveLaunch &launch) {
  /* Reads of different levels from the arguments would be serialised, so they are copied. */
  __shared__ float levels[DQ_MAX_LEVELS];
  if (launch.how.has_levels) {
    if (threadIdx.x < DQ_MAX_LEVELS)
      levels[threadIdx.x] = launch.how.levels32[threadIdx.x];
    __syncthreads();
  }
  prefetch_moves(launch);
  Chunk chunks[DQ_THREAD_CHUNKS];
  Maker makers[DQ_THREAD_CHUNKS];
  uint32_t partial = 0;
#pragma unroll
  for (int i = 0; i < DQ_THREAD_CHUNKS; i++) {
    chunks[i] = find_chunk(launch, chunk_number(i));
    if constexpr (Maker::is_encoded)
      chunks[i].whole &= Maker::is_aligned(launch.how, chunks[i]);
  }
#pragma unroll
  for (int i = 0; i < DQ_THREAD_CHUNKS; i++)
    if (chunks[i].whole && chunks[i].from)
      makers[i].load(launch.how, chunks[i]);
#pragma unroll
  for (int i = 0; i < DQ_THREAD_CHUNKS; i++) {
    const Chunk &chunk = chunks[i];
    if (chunk.whole)
      __stcs((uint4 *)(chunk.to + chunk.begin),
             chunk.from ? makers[i].make(launch.how, chunk, levels) : uint4{0, 0, 0, 0});
    else if (chunk.begin < (int)launch.out_size)
      partial |= 1U << i;
  }
  for (; partial; partial &= partial - 1)
    make_slowly<Maker::is_encoded>(launch, chunk_number(__ffs(partial) - 1));
}

} // namespace

/* A warp's moves stay in order, and the warps' lie in any. */
DQ_KERNEL(dq_list_moves, DqRowLaunch) {
  constexpr uint32_t AT_ONCE = 5;
  __shared__ uint32_t taken;
  const DqMoveRow row = launch.rows[blockIdx.x];
  const uint32_t lane = threadIdx.x % 32;
  if (threadIdx.x == 0)
    taken = row.first_move;
  __syncthreads();
  for (uint32_t first = 0; first < row.count; first += AT_ONCE * DQ_BLOCK_THREADS) {
    const uint8_t *packets[AT_ONCE];
#pragma unroll
    for (uint32_t i = 0; i < AT_ONCE; i++) {
      const uint32_t slot = first + i * DQ_BLOCK_THREADS + threadIdx.x;
      packets[i] = slot < row.count ? row.from[slot] : nullptr;
    }
#pragma unroll
    for (uint32_t i = 0; i < AT_ONCE; i++) {
      const uint32_t slot = first + i * DQ_BLOCK_THREADS + threadIdx.x;
      const uint32_t present = __ballot_sync(~0U, packets[i] != nullptr);
      const uint32_t start =
          __shfl_sync(~0U, lane == 0 && present ? atomicAdd(&taken, __popc(present)) : 0, 0);
      if (packets[i])
        launch.moves[start + __popc(present & ((1U << lane) - 1))] = {packets[i],
                                                                      row.to + slot * row.stride};
    }
  }
}

DQ_KERNEL(dq_copy, DqMoveLaunch) {
  run<Copier>(launch);
}

/* The host finds these by name: dq_convert_OUTPUT_WORDS_REAL, with the output as a number. */
#define CONVERT(number, output, samples, words, Real)                                              \
  static_assert((number) == (output));                                                             \
  DQ_KERNEL(dq_convert_##number##_##words##_##Real, DqMoveLaunch) {                                \
    run<Converter<output, samples, words, Real>>(launch);                                          \
  }
#define CONVERT_NARROW(number, output, samples)                                                    \
  CONVERT(number, output, samples, 1, float)                                                       \
  CONVERT(number, output, samples, 2, float)                                                       \
  CONVERT(number, output, samples, 4, float)

CONVERT_NARROW(1, DQ_OUTPUT_F16, 8)
CONVERT_NARROW(2, DQ_OUTPUT_BF16, 8)
CONVERT_NARROW(3, DQ_OUTPUT_F32, 4)
CONVERT_NARROW(5, DQ_OUTPUT_U8, 16)
CONVERT_NARROW(6, DQ_OUTPUT_U16, 8)
CONVERT_NARROW(7, DQ_OUTPUT_S16, 8)
CONVERT(3, DQ_OUTPUT_F32, 4, 4, double)
CONVERT(4, DQ_OUTPUT_F64, 2, 2, double)
CONVERT(8, DQ_OUTPUT_S32, 4, 4, double)

#define DECODE(number, output, samples)                                                            \
  DQ_KERNEL(dq_decode_##number, DqMoveLaunch) {                                                    \
    run<Converter<output, samples, (samples) / 2, float, true>>(launch);                           \
  }

DECODE(1, DQ_OUTPUT_F16, 8)
DECODE(2, DQ_OUTPUT_BF16, 8)
DECODE(3, DQ_OUTPUT_F32, 4)
DECODE(6, DQ_OUTPUT_U16, 8)
DECODE(7, DQ_OUTPUT_S16, 8)

/* For all else: floats, and outputs that are narrower than their input. */
DQ_KERNEL(dq_convert_any, DqMoveLaunch) {
  for (int i = 0; i < DQ_THREAD_CHUNKS; i++) {
    if (launch.how.input == DQ_INPUT_INTEGER)
      make_slowly<false>(launch, chunk_number(i));
    else
      make_slowly<true>(launch, chunk_number(i));
  }
}
