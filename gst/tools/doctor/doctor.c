/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/doctor/doctor.h"

#include "base/module.h"
#include "engines/nic/driver.h"
#include "rdma/queue-pair.h"
#include "tools/commands.h"

#include <stdio.h>

static guint broken;

void print_result(Verdict verdict, const char *topic, const char *remedy, const char *format, ...) {
  static const char *const words[] = {"ok", "absent", "slow", "BROKEN", "unknown"};
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  printf("%-8s %-14s %s\n", words[verdict], topic, text);
  if (verdict != VERDICT_OK && remedy)
    printf("%23s $ %s\n", "", remedy);
  broken += verdict == VERDICT_BROKEN;
}

static void examine_plugin(void) {
  g_autoptr(GstPlugin) plugin = gst_plugin_load_by_name("daqiri");
  print_result(
      plugin ? VERDICT_OK : VERDICT_BROKEN, "plugin",
      "export GST_PLUGIN_PATH=$(dirname \"$(find /usr /opt ~ -name libgstdaqiri.so -print "
      "-quit)\")",
      "%s", plugin ? gst_plugin_get_filename(plugin) : "GStreamer does not find libgstdaqiri.so");
}

static void examine_engine(const char *scheme, const char *symbol) {
  g_autofree char *uri = g_strconcat(scheme, "://", NULL),
                  *topic = g_strconcat("engine ", scheme, NULL);
  g_autofree char *remedy =
      g_strdup_printf("./dev build -D%s=enabled && sudo meson install -C build", scheme);
  g_autofree char *path = dq_module_path(scheme);
  g_autoptr(GError) error = NULL;
  if (!path)
    print_result(VERDICT_ABSENT, topic, remedy, "libdq-%s.so is not built, or not installed",
                 scheme);
  else if (!dq_module_find(uri, symbol, &error))
    print_result(VERDICT_BROKEN, topic, remedy, "%s", error->message);
  else
    print_result(VERDICT_OK, topic, NULL, "%s loads", path);
}

int examine_host(void) {
  examine_plugin();
  print_result(VERDICT_OK, "engines", NULL, "udp, tcp and captures are built in");
  examine_engine("xdp", G_STRINGIFY(DQ_NIC_OPEN));
  examine_engine("dpdk", G_STRINGIFY(DQ_NIC_OPEN));
  examine_engine("verbs", G_STRINGIFY(DQ_NIC_OPEN));
  examine_engine("roce", G_STRINGIFY(DQ_RDMA_DRIVER));
  examine_gpus();
  examine_network();
  examine_pci();
  examine_system();
  return broken ? EXIT_FAILURE : EXIT_SUCCESS;
}
