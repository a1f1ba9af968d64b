/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* CUDA, and the drivers by which a NIC or a disk reaches a GPU's memory. */
#include "tools/doctor/doctor.h"

#include "gpu/gpu.h"
#include "memory/region.h"

#include <unistd.h>

#define TRIAL_SIZE (2 * DQ_MIB)
#define INSTALL_DRIVER "sudo apt install nvidia-open"

static gboolean examine_dmabuf(DqGpu *gpu) {
  gpointer address = NULL;
  int fd = -1, result = gpu->ops->alloc(gpu, FALSE, TRIAL_SIZE, &address);
  if (result == 0) {
    result = gpu->ops->export_dmabuf(gpu, address, TRIAL_SIZE, &fd);
    gpu->ops->free(gpu, FALSE, address);
  }
  if (result) {
    print_result(VERDICT_ABSENT, "dma-buf", INSTALL_DRIVER,
                 "GPU %u gives none (%s). It needs the open kernel driver, and a data-centre or "
                 "workstation GPU",
                 gpu->ordinal, gpu->ops->describe(result));
    return FALSE;
  }
  close(fd);
  print_result(VERDICT_OK, "dma-buf", NULL, "GPU %u exports its memory", gpu->ordinal);
  return TRUE;
}

static gboolean is_loaded(const char *module) {
  g_autofree char *path = g_build_filename("/sys/module", module, NULL);
  return g_file_test(path, G_FILE_TEST_EXISTS);
}

static void examine_driver(void) {
  g_autofree char *text = dq_sysfs_text("/proc/driver/nvidia", "version");
  if (text)
    print_result(VERDICT_OK, "GPU driver", NULL, "%.*s", (int)strcspn(text, "\n"), text);
  else
    print_result(dq_gpu_get(0, NULL) ? VERDICT_UNKNOWN : VERDICT_ABSENT, "GPU driver",
                 INSTALL_DRIVER, "/proc/driver/nvidia/version is not there");
}

/* DPDK registers memory by its address alone, so dma-buf does not serve it. */
static void examine_peer_memory(gboolean has_dmabuf, gboolean is_integrated) {
  if (is_integrated)
    print_result(
        VERDICT_OK, "peer memory", NULL,
        "an integrated GPU needs none. Receive into memory=pinned, which it reads in place");
  else if (is_loaded("nvidia_peermem"))
    print_result(VERDICT_OK, "peer memory", NULL, "nvidia-peermem is loaded");
  else
    print_result(VERDICT_ABSENT, "peer memory", "sudo modprobe nvidia-peermem",
                 "nvidia-peermem is not loaded: %s",
                 has_dmabuf
                     ? "dpdk:// stages its packets. verbs:// and RoCE use dma-buf, and need none"
                     : "a NIC reaches no GPU, and packets are staged");
}

/* cuFile's settings are JSON with comments. */
static gboolean is_p2pdma_chosen(void) {
  const char *path = g_getenv("CUFILE_ENV_PATH_JSON");
  g_autofree char *text = NULL;
  return g_file_get_contents(path ? path : "/etc/cufile.json", &text, NULL, NULL) &&
         g_regex_match_simple("^[^/\\n]*\"use_pci_p2pdma\"\\s*:\\s*true", text,
                              G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

static void examine_storage(void) {
  if (is_loaded("nvidia_fs"))
    print_result(VERDICT_OK, "nvidia-fs", NULL, "loaded");
  else if (is_p2pdma_chosen())
    print_result(
        VERDICT_OK, "nvidia-fs", NULL,
        "not loaded, and cufile.json chooses P2PDMA, which a local NVMe disk can use in its place");
  else
    print_result(
        VERDICT_ABSENT, "nvidia-fs", "sudo apt install nvidia-fs && sudo modprobe nvidia-fs",
        "not loaded: recordings from a GPU go through host memory. From CUDA 12.8 on, a local "
        "NVMe disk can do without it, by use_pci_p2pdma in cufile.json");
}

void examine_gpus(void) {
  g_autoptr(GError) error = NULL;
  gboolean has_dmabuf = TRUE;
  guint count = 0;
  examine_driver();
  for (DqGpu *gpu; (gpu = dq_gpu_get(count, &error)); count++) {
    print_result(VERDICT_OK, "GPU", NULL, "%u: %s, with %zu MiB free", count, gpu->name,
                 gpu->ops->available(gpu) / DQ_MIB);
    has_dmabuf &= gpu->is_integrated || examine_dmabuf(gpu);
  }
  if (error->code != DQ_ERROR_SETTINGS)
    print_result(error->code == DQ_ERROR_NOT_FOUND ? VERDICT_ABSENT : VERDICT_BROKEN, "GPU",
                 INSTALL_DRIVER, "%s. Without one, cudareorder uses the CPU", error->message);
  if (count == 0)
    print_result(VERDICT_ABSENT, "dma-buf", INSTALL_DRIVER, "there is no GPU to export memory");
  examine_peer_memory(count && has_dmabuf, count && dq_gpu_get(0, NULL)->is_integrated);
  examine_storage();
}
