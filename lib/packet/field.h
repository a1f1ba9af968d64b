/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A word in a packet's header. Plain C that the kernels compile too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define DQ_SHARED static __device__ __forceinline__
#else
#define DQ_SHARED static inline __attribute__((always_inline))
#endif

#define DQ_MAX_FIELDS 64
#define DQ_MAX_OFFSET (1U << 20)

typedef struct {
  uint32_t offset;
  uint8_t bytes, low, width;
  bool big_endian;
} DqField;

/* Returns what is wrong with @text, or NULL. */
const char *dq_field_parse(const char *text, DqField *field);

/* The bytes of a packet that fields can be read from. */
typedef struct {
  const uint8_t *base; /* Where offsets count from. */
  uint32_t first, end; /* The offsets that can be read. */
} DqFieldView;

DQ_SHARED uint64_t dq_field_max(DqField field) {
  return UINT64_MAX >> (64 - field.width);
}

DQ_SHARED bool dq_field_is_in(DqField field, DqFieldView view) {
  return field.offset >= view.first && field.offset + field.bytes <= view.end;
}

/* Gives 0 if the field lies outside those bytes. */
DQ_SHARED uint64_t dq_field_read(DqField field, DqFieldView view) {
  uint64_t word = 0;
  if (!dq_field_is_in(field, view))
    return 0;
  for (unsigned i = 0; i < field.bytes; i++)
    word = word << 8 | view.base[field.offset + (field.big_endian ? i : field.bytes - 1 - i)];
  return word >> field.low & dq_field_max(field);
}
