/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the user's function sees, which docs/reference/kernels.md describes. NVRTC gets this text
 * before the user's, with Output, DQ_OUTPUT_KIND, DQ_OUTPUT_NUMBERS, DQ_LEAST and DQ_GREATEST
 * defined. */

#define NAN __int_as_float(0x7FC00000)

struct Frame {
  const void *data; /* The input's samples, as they are. */
  Output *output;
  unsigned long long index;
  const unsigned long long *input_shape, *output_shape;
  unsigned long long input_samples, output_samples;
  unsigned input_axes, output_axes;
  const float *parameters;
  unsigned n_parameters;

  const DqKernelLaunch *launch;
  const DqKernelFrame *own;

  __device__ bool valid(unsigned long long sample) const {
    unsigned long long low = 0, high = own->n_holes;
    while (low < high) {
      const unsigned long long middle = (low + high) / 2;
      if (own->holes[2 * middle] > sample)
        high = middle;
      else if (sample - own->holes[2 * middle] < own->holes[2 * middle + 1])
        return false;
      else
        low = middle + 1;
    }
    return sample < input_samples;
  }

  __device__ float2 iq(unsigned long long sample) const {
    if (!valid(sample))
      return make_float2(NAN, NAN);
    return launch->is_complex ? make_float2(number(2 * sample), number(2 * sample + 1))
                              : make_float2(number(sample), 0);
  }

  __device__ float input(unsigned long long sample) const {
    return iq(sample).x;
  }

  __device__ void store(unsigned long long sample, double real, double imaginary = 0) const {
    if (sample >= output_samples)
      return;
    output[sample * DQ_OUTPUT_NUMBERS] = encode(real);
    if (DQ_OUTPUT_NUMBERS == 2)
      output[sample * DQ_OUTPUT_NUMBERS + 1] = encode(imaginary);
  }

  __device__ void store(unsigned long long sample, float2 value) const {
    store(sample, value.x, value.y);
  }

  __device__ Output encode(double value) const {
    Output result;
    unsigned short half;
    if (value != value) {
      memcpy(&result, &launch->fill, sizeof result);
    } else if (DQ_OUTPUT_KIND == 'b') {
      asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"((float)value));
      result = half;
    } else if (DQ_OUTPUT_KIND == 'f' && sizeof result == 2) {
      asm("cvt.rn.f16.f64 %0, %1;" : "=h"(half) : "d"(value));
      result = half;
    } else {
      result = DQ_OUTPUT_KIND == 'f' ? value : rint(fmin(fmax(value, DQ_LEAST), DQ_GREATEST));
    }
    return result;
  }

  __device__ float number(unsigned long long at) const {
    float single;
    switch (launch->input_type) {
    case 'u' * 256 + 8: return ((const unsigned char *)data)[at];
    case 's' * 256 + 8: return ((const signed char *)data)[at];
    case 'u' * 256 + 16: return ((const unsigned short *)data)[at];
    case 's' * 256 + 16: return ((const short *)data)[at];
    case 'u' * 256 + 32: return ((const unsigned *)data)[at];
    case 's' * 256 + 32: return ((const int *)data)[at];
    case 'u' * 256 + 64: return ((const unsigned long long *)data)[at];
    case 's' * 256 + 64: return ((const long long *)data)[at];
    case 'b' * 256 + 16: return __uint_as_float((unsigned)((const unsigned short *)data)[at] << 16);
    case 'f' * 256 + 32: return ((const float *)data)[at];
    case 'f' * 256 + 64: return ((const double *)data)[at];
    }
    asm("cvt.f32.f16 %0, %1;" : "=f"(single) : "h"(((const unsigned short *)data)[at]));
    return single;
  }
};

/* A sample for which the function stores nothing must not show an earlier frame's. */
template <class Function>
__device__ __forceinline__ void dq_call(const DqKernelLaunch &launch, Function function) {
  const unsigned number = blockIdx.x / launch.blocks;
  const unsigned long long sample =
      (unsigned long long)(blockIdx.x - number * launch.blocks) * blockDim.x + threadIdx.x;
  const DqKernelFrame *own = &launch.frames[number];
  const Frame frame = {own->from,
                       (Output *)own->to,
                       own->index,
                       launch.input_shape,
                       launch.output_shape,
                       launch.input_samples,
                       launch.output_samples,
                       launch.input_axes,
                       launch.output_axes,
                       launch.parameters,
                       launch.n_parameters,
                       &launch,
                       own};
  if (sample >= launch.output_samples)
    return;
  frame.store(sample, NAN, NAN);
  function(frame, sample);
}
