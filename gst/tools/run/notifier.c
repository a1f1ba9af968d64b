/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/run/notifier.h"

#include "tools/units.h"

#ifdef HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#else
#define sd_notify(unset_environment, state) ((void)(state))
#define sd_watchdog_enabled(unset_environment, timeout) 0
#endif

#define FEEDS_PER_TIMEOUT 4

void notifier_start(Notifier *self) {
  guint64 timeout = 0;
  if (sd_watchdog_enabled(FALSE, &timeout) > 0)
    self->watchdog_period = (gint64)(timeout / FEEDS_PER_TIMEOUT) + 1;
  sd_notify(FALSE, "READY=1");
}

void notifier_feed_watchdog(Notifier *self) {
  if (!self->watchdog_period || g_get_monotonic_time() < self->next_feed)
    return;
  self->next_feed = g_get_monotonic_time() + self->watchdog_period;
  sd_notify(FALSE, "WATCHDOG=1");
}

static void describe_recorder(GString *text, const Row *row) {
  gboolean is_recording;
  g_object_get(row->element, "recording", &is_recording, NULL);
  if (is_recording)
    g_string_append_printf(text, " Recording %s to %s.",
                           quantity(row->rates[FOR_REPORTS].bits_per_second, "b/s").text,
                           row->location);
  else
    g_string_append_printf(text, " Not recording to %s.", row->location);
}

void notifier_show(const Meter *meter) {
  if (!g_getenv("NOTIFY_SOCKET"))
    return;
  g_autoptr(GString) text =
      g_string_new(meter->has_loss ? "STATUS=Data was lost." : "STATUS=No loss.");
  EACH_ROW (meter)
    if (has_property(row->element, "current-location", G_TYPE_STRING))
      describe_recorder(text, row);
  /* After a newline in a location, systemd would read the rest as a command. */
  g_autofree char *line = g_utf8_make_valid(text->str, -1);
  for (char *at = line; *at; at++)
    *at = g_ascii_iscntrl(*at) ? '?' : *at;
  sd_notify(FALSE, line);
}

void notifier_announce_end(void) {
  sd_notify(FALSE, "STOPPING=1");
}
