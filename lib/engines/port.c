/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/port.h"

#include "base/affinity.h"
#include "base/lock.h"
#include "base/log.h"
#include "engines/flow-table.h"

#include "engines/software-queue.h"

/* The longest that a port's thread gathers a burst. */
#define POLLER_TIMEOUT_US 1000

typedef struct Port Port;

struct DqReservation {
  char *name, *groups;
  guint queue;
};

struct DqQueue {
  Port *port;
  guint number;
  DqReport *report;
  DqReceiver *receiver;
  DqRx *software_queue; /* On a shared port. The receiver owns it. */
  gboolean is_read;
};

/* On a shared port. */
typedef struct {
  Port *port;
  DqReceiver *receiver;
  DqReport report;
  GThread *thread;
  int cpu_core; /* Atomic. */
} Poller;

struct Port {
  char *name; /* NULL if it cannot be shared. */
  const DqEngine *engine;
  DqRxSettings settings; /* Of the first queue; its strings are not valid. */
  DqMemory memory;
  guint64 expected;
  guint poller_count;
  Poller pollers[DQ_MAX_QUEUES];
  DqWaker waker;
  DqSharedHolds holds;
  DqRx *first;
  char *groups; /* `multicast-groups` of the first queue, or NULL. */

  DqFlowTable table; /* Under the registry's lock, like all above. */
  gboolean explained;
  GMutex lock; /* Of what follows, and of starting the poll threads. @queues changes under both
                  locks. */
  gboolean ended;
  GError *failure;
  DqQueue *queues[DQ_MAX_QUEUES];
};

static GRecMutex registry_lock;
static GList *reservations, *ports;

/* Files are not shared, since each source reads for itself. Port 0 is a new port each time. */
static char *shared_name(const char *uri) {
  const DqEngine *engine = uri ? dq_engine_find(uri, NULL) : NULL;
  return engine && engine->live && !g_str_has_suffix(uri, ":0") ? g_strdup(uri) : NULL;
}

static char *copy_groups(const DqRxSettings *settings) {
  return dq_text_is_set(settings->multicast_groups) ? g_strdup(settings->multicast_groups) : NULL;
}

/* Sources of different groups have sockets of their own, though their uri is the same. */
static gboolean belongs_to(const Port *port, const char *name, const char *groups) {
  return g_strcmp0(port->name, name) == 0 && (!port->engine->is_socket || !dq_text_is_set(groups) ||
                                              !port->groups || g_str_equal(port->groups, groups));
}

DqReservation *dq_reservation_new(const DqRxSettings *settings) {
  const guint queue = settings->link.queue;
  DqReservation wanted = {.name = queue < DQ_MAX_QUEUES ? shared_name(settings->link.uri) : NULL,
                          .queue = queue};
  if (!wanted.name)
    return NULL;
  wanted.groups = copy_groups(settings);
  DQ_LOCK_RECURSIVE(&registry_lock);
  reservations = g_list_prepend(reservations, g_memdup2(&wanted, sizeof wanted));
  return reservations->data;
}

void dq_reservation_free(DqReservation *reservation) {
  DQ_LOCK_RECURSIVE(&registry_lock);
  reservations = g_list_remove(reservations, reservation);
  g_free(reservation->name);
  g_free(reservation->groups);
  g_free(reservation);
}

/* The port's own notices and counters go to this queue alone, so that nothing is counted twice. */
static DqQueue *first_queue(const Port *port) {
  for (guint i = 0; i < DQ_MAX_QUEUES; i++)
    if (port->queues[i])
      return port->queues[i];
  return NULL;
}

static void forward_notice(DqNoticeLevel level, const char *text, gpointer data) {
  Port *port = data;
  DQ_LOCK(&port->lock);
  if (first_queue(port))
    dq_software_queue_notify(first_queue(port)->software_queue, level, text);
}

static gboolean offer(Port *port, guint number, DqBurst *burst, guint packets) {
  DQ_LOCK(&port->lock);
  DqQueue *queue = port->queues[number];
  return !queue ||
         dq_software_queue_put(queue->software_queue, burst, packets, !port->first->lossless);
}

static void distribute(Port *port, DqBurst *burst) {
  guint counts[DQ_MAX_QUEUES] = {0};
  for (guint i = 0; i < burst->count; i++)
    counts[burst->packets[i].queue]++;
  for (guint i = 0; i < DQ_MAX_QUEUES; i++)
    while (counts[i] && !offer(port, i, burst, counts[i]))
      if (dq_waker_wait(&port->waker, -1, 0, dq_now() + DQ_MILLISECOND) == DQ_INTERRUPTED)
        return;
}

static gpointer run_poller(gpointer data) {
  Poller *poller = data;
  Port *port = poller->port;
  g_autoptr(GError) error = NULL;
  DqAffinity affinity = {0};
  DqStatus status = DQ_OK;
  while (status == DQ_OK) {
    g_autoptr(DqBurst) burst = NULL;
    status =
        affinity.pinned || dq_affinity_pin(&affinity, g_atomic_int_get(&poller->cpu_core), &error)
            ? dq_receiver_next(poller->receiver, &burst, &error)
            : DQ_FAILED;
    if (burst)
      distribute(port, burst);
  }
  DQ_LOCK(&port->lock);
  if (error && !port->ended)
    port->failure = g_error_copy(error);
  port->ended = TRUE;
  for (guint i = 0; i < DQ_MAX_QUEUES; i++)
    if (port->queues[i])
      dq_software_queue_end(port->queues[i]->software_queue, error);
  return NULL;
}

static gboolean is_shared(const Port *port) {
  return __builtin_popcountl(port->expected) > 1;
}

static gboolean open_pollers(Port *port, const DqRxSettings *given, DqRxContext context,
                             GError **error) {
  DqRxSettings settings = *given;
  settings.num_packets = settings.idle_eos_ms = 0;
  settings.timeout_us = MIN(settings.timeout_us, POLLER_TIMEOUT_US);
  context.waker = &port->waker;
  do {
    Poller *poller = &port->pollers[port->poller_count];
    *poller = (Poller){port, .cpu_core = -1};
    dq_report_init(&poller->report, dq_rx_counters, forward_notice, port);
    context.report = &poller->report;

    context.poller = port->poller_count++;
    poller->receiver = dq_receiver_new(&settings, &context, port->engine, NULL, error);
    if (!poller->receiver)
      return FALSE;
    port->first = dq_receiver_rx(port->pollers[0].receiver);
  } while (port->poller_count < port->first->pollers);
  return TRUE;
}

static void close_port(Port *port) {
  ports = g_list_remove(ports, port);
  dq_waker_raise(&port->waker, DQ_WAKE_UNLOCK);
  for (guint i = port->poller_count; i-- > 0;) {
    g_clear_pointer(&port->pollers[i].thread, g_thread_join);
    g_clear_pointer(&port->pollers[i].receiver, dq_receiver_free);
    dq_report_clear(&port->pollers[i].report);
  }
  dq_waker_clear(&port->waker);
  g_mutex_clear(&port->lock);
  g_clear_error(&port->failure);
  g_free(port->name);
  g_free(port->groups);
  g_free(port);
}

static Port *find_port(const DqRxSettings *settings, const DqEngine *engine, DqMemory memory) {
  g_autofree char *name = shared_name(settings->link.uri);
  for (GList *link = ports; link && name; link = link->next) {
    Port *port = link->data;
    if (!belongs_to(port, name, settings->multicast_groups))
      continue;
    /* The same queue again wants a socket of its own, as for a group or a server that has many
     * readers. The kernel says if it cannot have one. */
    if (!port->queues[settings->link.queue] || engine->open_rx == dq_nic_open_rx)
      return port;
    g_clear_pointer(&name, g_free);
  }
  Port *port = g_new(Port, 1);
  *port =
      (Port){g_steal_pointer(&name), engine, *settings, memory, (guint64)1 << settings->link.queue};
  port->groups = copy_groups(settings);
  for (GList *link = reservations; link; link = link->next) {
    const DqReservation *other = link->data;
    if (belongs_to(port, other->name, other->groups))
      port->expected |= (guint64)1 << other->queue;
  }
  dq_waker_init(&port->waker);
  g_mutex_init(&port->lock);
  ports = g_list_prepend(ports, port);
  return port;
}

/* The property in which a new queue differs from the port, or NULL. */
static const char *find_conflict(const Port *port, const DqRxSettings *new, DqMemory memory) {
  const DqRxSettings *old = &port->settings;
  const struct {
    const char *name;
    gboolean differs;
  } properties[] = {
      {"header-size", new->header_size != old->header_size},
      {"mtu", new->link.mtu != old->link.mtu},
      {"offload", new->link.offload != old->link.offload},
      {"poll", new->link.poll != old->link.poll},
      {"pool-size", new->pool_size != old->pool_size},
      {"record-size", new->record_size != old->record_size},
      {"striding", new->striding != old->striding},
      {"verify-checksums", new->verify_checksums != old->verify_checksums},
      {"segment-size", new->segment_size != old->segment_size},
      {"multicast-groups", dq_text_is_set(new->multicast_groups) &&
                               g_strcmp0(port->groups, new->multicast_groups) != 0},
      {"memory", memory.kind != port->memory.kind && new->memory_was_given},
  };
  for (guint i = 0; i < G_N_ELEMENTS(properties); i++)
    if (properties[i].differs)
      return properties[i].name;
  return NULL;
}

static gboolean check_can_share(const Port *port, const DqRxSettings *new, DqMemory memory,
                                GError **error) {
  const char *conflict = find_conflict(port, new, memory);
  if (port->queues[new->link.queue])
    return dq_fail(error, DQ_ERROR_BUSY,
                   "Cannot read %s: Address already in use, by another element with queue=%u. Give "
                   "each a queue of its own.",
                   port->name, new->link.queue);
  if (port->first && !is_shared(port))
    return dq_fail(error, DQ_ERROR_BUSY,
                   "Cannot add queue=%u to %s, which was started for one queue. Bring all of its "
                   "elements to READY before the first starts.",
                   new->link.queue, port->name);
  return !conflict || dq_refuse(error, "The queues of %s differ in %s. Give them all the same.",
                                port->name, conflict);
}

static void explain(Port *port, DqOffload offload, const char *why) {
  static const char *const names[] = {"software", "mixed", "hardware"};
  dq_log_info(first_queue(port)->report, "Applied the flow rules with offload=%s%s%s",
              names[offload], why ? ", because " : "", why ? why : "");
  for (guint i = 0; i < DQ_MAX_QUEUES; i++)
    if (port->queues[i])
      dq_report_label(port->queues[i]->report, "offload", names[offload]);
  if (why && !port->explained && port->settings.link.offload == DQ_OFFLOAD_AUTO) {
    port->explained = TRUE;
    dq_report_notice(first_queue(port)->report, DQ_NOTICE_INFO,
                     "Flow rules run %sin software, because %s.",
                     offload == DQ_OFFLOAD_MIXED ? "partly " : "", why);
  }
}

/* Software has a new rule before the NIC lets its packets in. */
static gboolean apply_rules(Port *port, GError **error) {
  DqFlows *flows = dq_flow_table_compile(&port->table);
  DqOffload offload = DQ_OFFLOAD_SOFTWARE;
  g_autofree char *why = NULL;
  gboolean trivial = flows->trivial;
  dq_log_debug(first_queue(port)->report, "The flow table has %u rules for the queues 0x%lx%s",
               flows->count, flows->queues, flows->drop_all ? ", and drops all" : "");
  if (!is_shared(port))
    dq_receiver_set_flows(first_queue(port)->receiver, flows);
  for (guint i = 0; i < port->poller_count; i++)
    dq_receiver_set_flows(port->pollers[i].receiver, flows);
  gboolean applied = port->first->program
                         ? port->first->program(port->first, flows, &offload, &why, error)
                         : dq_engine_check_flows(port->engine, flows, error);
  g_atomic_rc_box_release(flows);
  if (!applied)
    return FALSE;
  explain(port, offload, trivial ? NULL : why);
  return trivial || offload == DQ_OFFLOAD_HARDWARE ||
         port->settings.link.offload != DQ_OFFLOAD_REQUIRE ||
         dq_refuse(error, "offload=require cannot be met, because %s. Set offload=auto.",
                   why ? why : "this engine has no NIC to give rules to");
}

static void set_queue(Port *port, guint number, DqQueue *queue) {
  DQ_LOCK(&port->lock);
  port->queues[number] = queue;
  if (queue && port->ended)
    dq_software_queue_end(queue->software_queue, port->failure);
}

static gboolean open_receivers(DqQueue *queue, const DqRxSettings *settings, DqRxContext context,
                               GError **error) {
  Port *port = queue->port;
  if (!is_shared(port)) {
    queue->receiver = dq_receiver_new(settings, &context, port->engine, NULL, error);
    port->first = queue->receiver ? dq_receiver_rx(queue->receiver) : NULL;
    set_queue(port, queue->number, queue);
    return queue->receiver != NULL;
  }
  context.shared_holds = &port->holds;
  queue->software_queue = dq_software_queue_new(
      queue->number, settings->pool_size / 2 / __builtin_popcountl(port->expected), queue->report);
  queue->receiver = dq_receiver_new(settings, &context, NULL, queue->software_queue, error);
  if (!queue->receiver)
    return FALSE;
  set_queue(port, queue->number, queue);
  return port->first || open_pollers(port, settings, context, error);
}

static gboolean start_queue(DqQueue *queue, const DqRxSettings *settings, DqWaker *waker,
                            GError **error) {
  Port *port = queue->port;
  if (!dq_flow_table_join(&port->table, settings, error))
    return FALSE;
  DqFlows *flows = dq_flow_table_compile(&port->table);
  DqRxContext context = {flows,
                         port->memory,
                         NULL,
                         queue->report,
                         waker,
                         port->expected,
                         .keeps_truncated = settings->keeps_truncated,
                         .verify_checksums = settings->verify_checksums,
                         .segment_size = port->engine->is_socket ? 0 : settings->segment_size};
  gboolean opened = open_receivers(queue, settings, context, error);
  g_atomic_rc_box_release(flows);
  if (!opened || !apply_rules(port, error))
    return FALSE;
  guint rank = __builtin_popcountl(port->expected & (((guint64)1 << queue->number) - 1));
  if (rank < port->poller_count)
    g_atomic_int_set(&port->pollers[rank].cpu_core, settings->cpu_core);
  return TRUE;
}

DqQueue *dq_queue_open(const DqRxSettings *settings, DqMemory memory, DqReport *report,
                       DqWaker *waker, GError **error) {
  if (!dq_rx_check(settings, error))
    return NULL;
  const DqEngine *engine = dq_engine_find(settings->link.uri, NULL);
  DQ_DEFER_NOTICES();
  DQ_LOCK_RECURSIVE(&registry_lock);
  Port *port = find_port(settings, engine, memory);
  if (!check_can_share(port, settings, memory, error))
    return NULL;
  DqQueue *queue = g_new(DqQueue, 1);
  *queue = (DqQueue){port, settings->link.queue, report};
  dq_report_label(report, "engine", engine->scheme);
  dq_log_info(report,
              "Opening receive queue %u of %s, %s: flows=%s memory=%s pool-size=%lu burst-size=%u",
              queue->number, settings->link.uri,
              is_shared(port) ? "which poll threads serve" : "which it polls itself",
              dq_text_is_set(settings->flows) ? settings->flows : "(none)",
              dq_memory_name(port->memory.kind), settings->pool_size, settings->burst_size);
  if (!start_queue(queue, settings, waker, error))
    g_clear_pointer(&queue, dq_queue_close);
  return queue;
}

void dq_queue_close(DqQueue *queue) {
  DQ_DEFER_NOTICES();
  DQ_LOCK_RECURSIVE(&registry_lock);
  Port *port = queue->port;
  if (queue->receiver)
    dq_queue_refresh(queue);
  set_queue(port, queue->number, NULL);
  dq_flow_table_leave(&port->table, queue->number);
  g_clear_pointer(&queue->receiver, dq_receiver_free);
  if (first_queue(port))
    apply_rules(port, NULL);
  else
    close_port(port);
  g_free(queue);
}

/* Not before the first read, by which time all queues of a pipeline have given their rules. */
static void start_pollers(Port *port) {
  DQ_LOCK(&port->lock);
  for (guint i = 0; i < port->poller_count; i++)
    if (!port->pollers[i].thread)
      port->pollers[i].thread = g_thread_new("daqiri-poll", run_poller, &port->pollers[i]);
}

DqStatus dq_queue_next(DqQueue *queue, DqBurst **burst, GError **error) {
  if (queue->software_queue && !queue->is_read)
    start_pollers(queue->port);
  queue->is_read = TRUE;
  DqStatus status = dq_receiver_next(queue->receiver, burst, error);
  if (queue->software_queue && status == DQ_END)
    dq_software_queue_end(queue->software_queue, NULL);
  return status;
}

DqReceiver *dq_queue_receiver(const DqQueue *queue) {
  return queue->receiver;
}

void dq_queue_refresh(DqQueue *queue) {
  Port *port = queue->port;
  guint64 sums[DQ_RX_COUNTERS] = {0};
  dq_receiver_refresh(queue->receiver);
  for (guint i = 0; i < port->poller_count && port->pollers[i].receiver; i++) {
    dq_receiver_refresh(port->pollers[i].receiver);
    DqSnapshot seen = dq_report_read(&port->pollers[i].report);
    for (guint counter = 0; counter < DQ_RX_COUNTERS; counter++)
      sums[counter] += seen.counters[counter];
    for (guint label = 0; label < DQ_MAX_LABELS && seen.labels[label].key; label++)
      dq_report_label(queue->report, seen.labels[label].key, seen.labels[label].value);
  }
  gboolean counts_for_port =
      is_shared(port) && (guint)__builtin_ctzl(port->expected) == queue->number;
  for (guint counter = DQ_RX_DROPPED_KERNEL; counts_for_port && counter < DQ_RX_COUNTERS; counter++)
    if (counter != DQ_RX_DROPPED_QUEUE)
      dq_report_set(queue->report, counter, sums[counter]);
}

guint64 dq_queue_progress(const DqQueue *queue, gboolean all) {
  const DqRx *rx = queue->port->first;
  return all ? rx->size : __atomic_load_n(&rx->position, __ATOMIC_RELAXED);
}

guint dq_queue_local_port(const DqQueue *queue) {
  return queue->port->first->port;
}

gboolean dq_queue_add_flow(DqQueue *queue, const char *rule, guint *id, GError **error) {
  DQ_DEFER_NOTICES();
  DQ_LOCK_RECURSIVE(&registry_lock);
  Port *port = queue->port;
  if (!dq_flow_table_add(&port->table, queue->number, rule, id, error))
    return FALSE;
  if (apply_rules(port, error))
    return TRUE;
  dq_queue_remove_flow(queue, *id, NULL);
  return FALSE;
}

gboolean dq_queue_remove_flow(DqQueue *queue, guint id, GError **error) {
  DQ_DEFER_NOTICES();
  DQ_LOCK_RECURSIVE(&registry_lock);
  return dq_flow_table_remove(&queue->port->table, queue->number, id, error) &&
         apply_rules(queue->port, error);
}

gboolean dq_queue_set_drop_all(DqQueue *queue, gboolean drop, GError **error) {
  DQ_DEFER_NOTICES();
  DQ_LOCK_RECURSIVE(&registry_lock);
  queue->port->table.drop_all = drop;
  return apply_rules(queue->port, error);
}
