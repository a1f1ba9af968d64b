/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The entries of an mlx5 completion queue, read where the NIC writes them. */
#pragma once

#include "net/verbs/mlx5.h"

/* The entry with that number, counted from the queue's start. Where entries have 128 bytes, the
 * completion is the second half. */
static inline struct mlx5_cqe64 *dq_cqe_at(const struct mlx5dv_cq *cq, guint32 number) {
  const gsize index = number & (cq->cqe_cnt - 1);
  return (struct mlx5_cqe64 *)((guint8 *)cq->buf + (index + 1) * cq->cqe_size) - 1;
}

/* Whether the NIC found the IPv4 and UDP checksums right. */
static inline gboolean dq_cqe_is_verified(const struct mlx5_cqe64 *cqe) {
  const guint both = MLX5_CQE_L3_OK | MLX5_CQE_L4_OK, network = cqe->l4_hdr_type_etc >> 2 & 3;
  return (cqe->hds_ip_ext & both) == both && network == MLX5_CQE_L3_HDR_TYPE_IPV4;
}
