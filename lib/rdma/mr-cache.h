/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The registrations of one queue pair. Registering takes up to milliseconds, so a key is kept, and
 * keeps its region, until it has not been used for a while. */
#pragma once

#include "rdma/queue-pair.h"

typedef struct {
  DqPair *pair;
  DqReport *report;
  GHashTable *keys;
  gint64 next_sweep;
  gboolean lacks_gpu; /* Known once a device region has been refused. */
} DqKeyring;

void dq_keyring_init(DqKeyring *keyring, DqReport *report);
/* Once the pair is closed. Every key is gone, whoever uses it. */
void dq_keyring_empty(DqKeyring *keyring);
void dq_keyring_clear(DqKeyring *keyring);

/* A key with one more user. DQ_AGAIN: the device cannot reach this GPU memory, and the user has
 * been told. */
DqStatus dq_keyring_get(DqKeyring *keyring, DqRegion *region, DqAccess access, DqKey **key,
                        GError **error);
/* The same for new memory, which the peer knows as @address if that is not NULL. */
DqStatus dq_keyring_make(DqKeyring *keyring, DqMemory memory, gsize size, DqAccess access,
                         const guint64 *address, DqKey **key, GError **error);
void dq_keyring_sweep(DqKeyring *keyring, gint64 now);

static inline DqKey *dq_key_hold(DqKey *key) {
  key->users++;
  return key;
}

static inline void dq_key_drop(DqKey *key) {
  key->users--;
  key->is_fresh = TRUE;
}
