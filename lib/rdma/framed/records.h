/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The records of wire=framed, as bytes. docs/reference/roce-protocol.md specifies them. */
#pragma once

#include "rdma/buffer.h"

/* Buffers that may be announced and not yet taken, and the bytes of their records after which no
 * more may be. */
#define DQ_WINDOW 1024
#define DQ_WINDOW_BYTES (16 * DQ_MIB)
#define DQ_MAX_RECORD (40 * DQ_MIB)
#define DQ_MAX_CAPS 65536
#define DQ_CONTROL_RECORD_HEAD 8

/* These numbers are on the wire. */
typedef enum {
  DQ_CONTROL_RECORD_BUFFER = 1,
  DQ_CONTROL_RECORD_END,
  DQ_CONTROL_RECORD_GRANT,
  DQ_CONTROL_RECORD_STATE,
  DQ_CONTROL_RECORD_ERROR,
} DqControlRecordType;

/* Memory at the other end. */
typedef struct {
  guint64 address, size;
  guint32 rkey;
} DqExtent;

/* The receiver's counts since the connection began. */
typedef struct {
  guint64 credits, landed, taken;
  gboolean ended;
} DqState;

typedef struct {
  DqControlRecordType type;
  gsize length;        /* On the wire. Only set by reading. */
  DqRdmaBuffer buffer; /* BUFFER. Its packets have no addresses. */
  DqExtent extent;     /* GRANT, and BUFFER in mode=read. */
  DqState state;
  /* BUFFER: the frame's sensor time, header values and retunes cross too. STATE: they may. */
  gboolean has_sensor_part;
  guint64 count; /* END: of all buffers. */
  char *text;    /* ERROR: a clause. */
} DqControlRecord;

/* Takes nothing from @record. */
void dq_control_record_write(const DqControlRecord *record, GByteArray *out);

/* DQ_AGAIN: the @size bytes hold no whole record. DQ_FAILED: @problem is a static clause. Clear
 * @record in any case. */
DqStatus dq_control_record_read(const guint8 *bytes, gsize size, DqControlRecord *record,
                                const char **problem);
void dq_control_record_clear(DqControlRecord *record);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqControlRecord, dq_control_record_clear)
