/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The operations of S3 that recordings need. Each waits for the store. */
#pragma once

#include "memory/region.h"
#include "record/s3/client.h"

/* S3's own limits. */
#define DQ_S3_LEAST_PART (5 * DQ_MIB)
#define DQ_S3_MOST_PARTS 10000

typedef enum {
  DQ_KEY_ABSENT,
  DQ_KEY_PRESENT,
  DQ_KEY_MARKED,  /* It is present, and has the mark that was asked for. */
  DQ_KEY_UNKNOWN, /* Those who may only write are not told what exists. */
} DqKeyState;

/* @mark may be NULL. */
gboolean dq_s3_head(DqClient *client, const char *location, const char *mark, DqKeyState *state,
                    GError **error);
GBytes *dq_s3_get(DqClient *client, const char *location, GError **error);
/* @request needs no method. */
gboolean dq_s3_put(DqClient *client, DqRequest request, GError **error);
/* It is no failure if there is no such object. */
gboolean dq_s3_delete(DqClient *client, const char *location, DqTries tries, GError **error);
/* The locations that begin with the location @prefix, in the order of their bytes. */
GPtrArray *dq_s3_list(DqClient *client, const char *prefix, GError **error);

/* A multipart upload. It owns its members. */
typedef struct {
  char *location;
  char *id;         /* NULL until it is created. */
  GPtrArray *etags; /* Of the parts from 1 on. NULL for one that is not stored. */
} DqMultipart;

void dq_multipart_init(DqMultipart *upload, const char *location);
void dq_multipart_clear(DqMultipart *upload);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DqMultipart, dq_multipart_clear)
/* It takes @etag. */
void dq_multipart_set_etag(DqMultipart *upload, guint part, char *etag);

/* These two give an id and an ETag, and leave it to the caller to keep them under its own lock. */
char *dq_multipart_create(DqClient *client, const char *location, const char *mark, GError **error);
char *dq_multipart_send(DqClient *client, const DqMultipart *upload, guint part,
                        const guint8 *bytes, gsize size, GError **error);

/* Asks the store for the ETags of the parts that it has. */
gboolean dq_multipart_list(DqClient *client, DqMultipart *upload, GError **error);
/* @mark is the one that it was created with. */
gboolean dq_multipart_complete(DqClient *client, const DqMultipart *upload, const char *mark,
                               gboolean is_exclusive, GError **error);
gboolean dq_multipart_abort(DqClient *client, const DqMultipart *upload, GError **error);
