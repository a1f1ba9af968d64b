/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "posting.h"

static __global__ void run(Posting posting, Outcome *outcomes) {
  Outcome outcome = {};
  post(&posting, blockIdx.x, threadIdx.x, blockDim.x, &outcome);
  if (threadIdx.x == 0)
    outcomes[blockIdx.x] = outcome;
}

int post_on_gpu(const Posting *posting, Outcome *outcomes) {
  Outcome *on_gpu;
  cudaError_t result = cudaMalloc(&on_gpu, POSTERS * sizeof *on_gpu);
  if (result != cudaSuccess)
    return result;
  run<<<POSTERS, 256>>>(*posting, on_gpu);
  result = cudaGetLastError();
  if (result == cudaSuccess)
    result = cudaDeviceSynchronize();
  if (result == cudaSuccess)
    result = cudaMemcpy(outcomes, on_gpu, POSTERS * sizeof *on_gpu, cudaMemcpyDeviceToHost);
  cudaFree(on_gpu);
  return result;
}

int fetch_from_gpu(void *to, const void *from, uint64_t size) {
  return cudaMemcpy(to, from, size, cudaMemcpyDefault);
}
