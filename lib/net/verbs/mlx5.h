/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The calls that only NVIDIA's mlx5 devices have, for the modules that link libibverbs.
 *
 * The modules do not link libmlx5, so they load where it is absent. Wherever there is such a
 * device, libibverbs has already loaded that library as the device's provider. */
#pragma once

#include <dlfcn.h>
#include <glib.h>
#include <infiniband/mlx5dv.h>

typedef struct {
  __typeof__(mlx5dv_query_device) *query_device;
  __typeof__(mlx5dv_create_qp) *create_qp;
  __typeof__(mlx5dv_create_wq) *create_wq;
  __typeof__(mlx5dv_init_obj) *init_obj;
} DqMlx5;

/* As in linking, a symbol that the program has comes before that of @library, which may be NULL. */
static inline gpointer dq_mlx5_symbol(gpointer library, const char *name) {
  gpointer symbol = dlsym(RTLD_DEFAULT, name);
  return symbol || !library ? symbol : dlsym(library, name);
}

/* For any other kind of device, all the calls are NULL. */
static inline DqMlx5 dq_mlx5_find(struct ibv_context *context) {
  gpointer library = dlopen("libmlx5.so.1", RTLD_NOW | RTLD_NOLOAD);
  __typeof__(mlx5dv_is_supported) *is_supported = dq_mlx5_symbol(library, "mlx5dv_is_supported");
  DqMlx5 calls = {0};
  if (is_supported && is_supported(context->device))
    calls = (DqMlx5){.query_device = dq_mlx5_symbol(library, "mlx5dv_query_device"),
                     .create_qp = dq_mlx5_symbol(library, "mlx5dv_create_qp"),
                     .create_wq = dq_mlx5_symbol(library, "mlx5dv_create_wq"),
                     .init_obj = dq_mlx5_symbol(library, "mlx5dv_init_obj")};
  if (library)
    dlclose(library);
  return calls;
}
