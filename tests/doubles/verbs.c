/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "doubles/verbs.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

typedef struct {
  struct verbs_context verbs;
  struct ibv_device device;
  int fd, drops_fd, objects;
  guint ifindex;
  guint64 drops;
  gboolean closing;
  GThread *thread;
  GList *mrs, *flows, *qps;
} Device;

static GMutex lock;
#define LOCK G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock)
#define DEVICE(context) ((Device *)verbs_get_ctx(context))

static gboolean lacks(const char *what) {
  return g_getenv("DOUBLE_LACKS") && strstr(g_getenv("DOUBLE_LACKS"), what);
}

static gpointer refuse(int number) {
  errno = number;
  return NULL;
}

static gpointer cuda(const char *name) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  static __thread void *context;
  if (library && !context &&
      ((int (*)(void **, int))dlsym(library, "cuDevicePrimaryCtxRetain"))(&context, 0) == 0)
    ((int (*)(void *))dlsym(library, "cuCtxSetCurrent"))(context);
  return library ? dlsym(library, name) : NULL;
}

/* Copies between @bytes and the memory that @part names. */
static void dma(Device *device, const struct ibv_sge *part, guint8 *bytes, gsize size,
                gboolean in) {
  Mr *mr = NULL;
  for (GList *link = device->mrs; link; link = link->next)
    mr = ((Mr *)link->data)->mr.lkey == part->lkey ? link->data : mr;
  guint8 *at = (guint8 *)part->addr;
  REQUIRE(mr && part->length && at >= (guint8 *)mr->mr.addr &&
          at + part->length <= (guint8 *)mr->mr.addr + mr->mr.length);
  if (!mr->on_device)
    memcpy(in ? at : bytes, in ? bytes : at, size);
  else if (size)
    REQUIRE(((int (*)(void *, void *, gsize))cuda("cuMemcpy"))(in ? at : bytes, in ? bytes : at,
                                                               size) == 0 &&
            ((int (*)(void *))cuda("cuStreamSynchronize"))(NULL) == 0);
}

static void complete(struct ibv_cq *public, guint64 id, guint length, guint flags) {
  Cq *cq = (Cq *)public;
  Completion done = {id, g_get_real_time() * 1000, length, IBV_WC_SUCCESS, flags};
  REQUIRE(cq->completions.length < (guint)cq->cq.cqe);
  g_queue_push_tail(&cq->completions, g_memdup2(&done, sizeof done));
  if (cq->armed)
    eventfd_write(cq->cq.channel->fd, 1);
  cq->armed = FALSE;
}

static void count_drops(Device *device, guint64 count) {
  char text[32];
  device->drops += count;
  g_snprintf(text, sizeof text, "%020lu\n", device->drops);
  REQUIRE(pwrite(device->drops_fd, text, strlen(text), 0) > 0);
}

typedef struct {
  guint64 id;
  struct ibv_sge parts[2];
} Receive;

static guint8 *find_ip(guint8 *frame) {
  return frame + (frame[12] == 0x81 || frame[12] == 0x88 ? 18 : 14);
}

static guint sum_words(const guint8 *bytes, gsize size) {
  guint sum = 0;
  for (gsize i = 0; i < size; i++)
    sum += bytes[i] << (i % 2 ? 0 : 8);
  return sum % 0xFFFF;
}

/* Leaves all but UDP as it is. */
static void fill_checksum(guint8 *frame, guint size) {
  guint8 *ip = find_ip(frame);
  const gboolean ipv4 = ip[0] >> 4 == 4;
  guint8 *udp = ip + (ipv4 ? 20 : 40), *addresses = ip + (ipv4 ? 12 : 8);
  if (ip[ipv4 ? 9 : 6] != IPPROTO_UDP)
    return;
  udp[6] = udp[7] = 0;
  const guint sum =
      IPPROTO_UDP + (frame + size - udp) + sum_words(addresses, frame + size - addresses);
  memcpy(udp + 6, &(guint16){htons(0xFFFF - sum % 0xFFFF)}, 2);
}

/* As a ConnectX, which gives a verdict only on IPv4, and none on a fragment. */
static guint verify_checksum(guint8 *frame, guint size) {
  const guint8 *ip = find_ip(frame), *udp = ip + 20;
  if (lacks("checksums") || ip[0] != 0x45 || ip[9] != IPPROTO_UDP || ip[6] & 0x3F || ip[7] ||
      sum_words(ip, 20) != 0)
    return 0;
  const guint length = udp[4] << 8 | udp[5];
  const gboolean is_right =
      udp + length <= frame + size &&
      (!(udp[6] | udp[7]) || (IPPROTO_UDP + length + sum_words(ip + 12, 8 + length)) % 0xFFFF == 0);
  return is_right ? IBV_WC_IP_CSUM_OK : 0;
}

static void deliver(Device *device, guint8 *frame, guint size) {
  Flow *best = NULL;
  gboolean drop = FALSE, drops = FALSE;
  for (GList *link = device->flows; link; link = link->next) {
    Flow *flow = link->data;
    if ((!best || flow->attributes->priority < best->attributes->priority) &&
        flow_matches(flow->attributes, frame, &drops)) {
      best = flow;
      drop = drops;
    }
  }
  if (!best || drop)
    return;
  g_autofree Receive *receive = g_queue_pop_head(&best->qp->receives);
  if (!receive) {
    count_drops(device, 1);
    return;
  }
  guint done = 0;
  for (guint i = 0; i < 2 && receive->parts[i].length; i++) {
    guint part = MIN(size - done, receive->parts[i].length);
    dma(device, &receive->parts[i], frame + done, part, TRUE);
    done += part;
  }
  REQUIRE(done == size);
  complete(best->qp->qp.recv_cq, receive->id, size, verify_checksum(frame, size));
}

/* The kernel has taken the outer VLAN tag off. */
static gpointer run_wire(gpointer data) {
  Device *device = data;
  g_autofree guint8 *room = g_malloc(70000);
  while (!g_atomic_int_get(&device->closing)) {
    _Alignas(struct cmsghdr) guint8 control[128];
    struct msghdr header = {.msg_iov = &(struct iovec){room + 4, 65536},
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof control};
    struct tpacket_stats counts = {0};
    guint8 *frame = memset(room, 0, 400);
    gssize size = recvmsg(device->fd, &header, MSG_DONTWAIT);
    if (size < 0) {
      getsockopt(device->fd, SOL_PACKET, PACKET_STATISTICS, &counts, &(socklen_t){sizeof counts});
      if (counts.tp_drops)
        count_drops(device, counts.tp_drops);
      poll(&(struct pollfd){device->fd, POLLIN}, 1, 20);
      continue;
    }
    const struct tpacket_auxdata *extra = (void *)CMSG_DATA((struct cmsghdr *)control);
    gboolean tagged = extra->tp_status & TP_STATUS_VLAN_VALID;
    if (tagged) {
      memmove(frame, frame + 4, 12);
      memcpy(frame + 12, (guint16[]){htons(extra->tp_vlan_tpid), htons(extra->tp_vlan_tci)}, 4);
    }
    frame += tagged ? 0 : 4;
    size += tagged ? 4 : 0;
    /* On a real wire, the sender's NIC would have done this. */
    if (extra->tp_status & TP_STATUS_CSUMNOTREADY)
      fill_checksum(frame, size);
    LOCK;
    deliver(device, frame, size);
  }
  return NULL;
}

static int post_recv(struct ibv_qp *public, struct ibv_recv_wr *request, struct ibv_recv_wr **bad) {
  Qp *qp = (Qp *)public;
  LOCK;
  for (; request; request = request->next) {
    Receive receive = {request->wr_id};
    REQUIRE(public->state >= IBV_QPS_INIT && qp->receives.length < qp->capacity.max_recv_wr &&
            (guint)request->num_sge <= qp->capacity.max_recv_sge);
    memcpy(receive.parts, request->sg_list, request->num_sge * sizeof *request->sg_list);
    g_queue_push_tail(&qp->receives, g_memdup2(&receive, sizeof receive));
  }
  return 0;
}

static int post_send(struct ibv_qp *public, struct ibv_send_wr *request, struct ibv_send_wr **bad) {
  static guint8 frame[65536];
  Qp *qp = (Qp *)public;
  Device *device = DEVICE(public->context);
  for (; request; request = request->next) {
    guint size = 0;
    LOCK;
    REQUIRE(public->state == IBV_QPS_RTS && request->opcode == IBV_WR_SEND &&
            ++qp->sent - qp->reaped <= qp->capacity.max_send_wr &&
            (guint)request->num_sge <= qp->capacity.max_send_sge);
    for (int i = 0; i < request->num_sge; size += request->sg_list[i++].length)
      dma(device, &request->sg_list[i], frame + size, request->sg_list[i].length, FALSE);
    if (request->send_flags & IBV_SEND_IP_CSUM)
      fill_checksum(frame, size);
    REQUIRE(send(device->fd, frame, size, 0) == size || errno == ENOBUFS);
    if (request->send_flags & IBV_SEND_SIGNALED) {
      g_queue_push_tail(&qp->signalled, GSIZE_TO_POINTER(qp->sent));
      complete(public->send_cq, request->wr_id, size, 0);
    }
  }
  return 0;
}

static int next_poll(struct ibv_cq_ex *public) {
  Cq *cq = (Cq *)public;
  LOCK;
  g_autofree Completion *done = g_queue_pop_head(&cq->completions);
  if (!done)
    return ENOENT;
  cq->current = *done;
  public->wr_id = done->id;
  public->status = done->status;
  for (GList *link = DEVICE(public->context)->qps; link; link = link->next) {
    Qp *qp = link->data;
    if (qp->qp.send_cq == (struct ibv_cq *)cq && qp->signalled.length)
      qp->reaped = GPOINTER_TO_SIZE(g_queue_pop_head(&qp->signalled));
  }
  return 0;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attributes) {
  return next_poll(cq);
}

static void end_poll(struct ibv_cq_ex *cq) {
}

static uint32_t read_length(struct ibv_cq_ex *cq) {
  return ((Cq *)cq)->current.length;
}

static unsigned read_flags(struct ibv_cq_ex *cq) {
  REQUIRE(!lacks("checksums"));
  return ((Cq *)cq)->current.flags;
}

static uint64_t read_time(struct ibv_cq_ex *cq) {
  return ((Cq *)cq)->current.time;
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *done) {
  if (next_poll((struct ibv_cq_ex *)cq) != 0)
    return 0;
  *done = (struct ibv_wc){((Cq *)cq)->current.id, ((Cq *)cq)->current.status};
  return 1;
}

static int arm(struct ibv_cq *cq, int solicited) {
  LOCK;
  REQUIRE(cq->channel);
  ((Cq *)cq)->armed = TRUE;
  return 0;
}

typedef struct {
  struct ibv_comp_channel channel;
  Cq *cq;
} Channel;

/* Everything is counted, so that closing the device shows a leak. */
static gpointer make(struct ibv_context *context, gconstpointer object, gsize size) {
  g_atomic_int_inc(&DEVICE(context)->objects);
  return g_memdup2(object, size);
}

static int unmake(struct ibv_context *context, gpointer object) {
  g_atomic_int_add(&DEVICE(context)->objects, -1);
  g_free(object);
  return 0;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context,
                                      struct ibv_cq_init_attr_ex *wanted) {
  gboolean timed = (wanted->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK) != 0;
  if (wanted->cqe > MOST_DEPTH || (timed && lacks("times")))
    return refuse(EOPNOTSUPP);
  Cq *cq = make(context,
                &(Cq){{context, wanted->channel, .cqe = (int)wanted->cqe, .start_poll = start_poll,
                       .next_poll = next_poll, .end_poll = end_poll, .read_byte_len = read_length,
                       .read_wc_flags = read_flags,
                       .read_completion_wallclock_ns = timed ? read_time : NULL}},
                sizeof(Cq));
  if (wanted->channel)
    ((Channel *)wanted->channel)->cq = cq;
  return &cq->cq;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *user,
                             struct ibv_comp_channel *channel, int vector) {
  return (struct ibv_cq *)create_cq_ex(context, &(struct ibv_cq_init_attr_ex){cqe, user, channel});
}

int ibv_destroy_cq(struct ibv_cq *public) {
  Cq *cq = (Cq *)public;
  REQUIRE(cq->users == 0 && cq->unacknowledged == 0);
  g_queue_clear_full(&cq->completions, g_free);
  return unmake(public->context, cq);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
  return make(context, &(Channel){{context, eventfd(0, EFD_SEMAPHORE)}}, sizeof(Channel));
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) {
  close(channel->fd);
  return unmake(channel->context, channel);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **user) {
  errno = EIO;
  if (lacks("device") || eventfd_read(channel->fd, &(eventfd_t){0}) != 0)
    return -1;
  *cq = (struct ibv_cq *)((Channel *)channel)->cq;
  ((Channel *)channel)->cq->unacknowledged++;
  return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int count) {
  ((Cq *)cq)->unacknowledged -= count;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted) {
  REQUIRE(wanted->qp_type == IBV_QPT_RAW_PACKET && wanted->cap.max_recv_wr <= MOST_DEPTH &&
          wanted->cap.max_recv_sge <= 2 && wanted->cap.max_send_sge <= 2);
  Qp *qp = make(pd->context,
                &(Qp){{pd->context, NULL, pd, wanted->send_cq, wanted->recv_cq}, wanted->cap},
                sizeof(Qp));
  LOCK;
  ((Cq *)wanted->recv_cq)->users++;
  DEVICE(pd->context)->qps = g_list_prepend(DEVICE(pd->context)->qps, qp);
  return &qp->qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask) {
  gboolean first = attributes->qp_state == IBV_QPS_INIT;
  REQUIRE(attributes->qp_state == qp->state + 1 &&
          mask == (IBV_QP_STATE | (first ? IBV_QP_PORT : 0)));
  qp->state = attributes->qp_state;
  return 0;
}

int ibv_destroy_qp(struct ibv_qp *public) {
  Qp *qp = (Qp *)public;
  LOCK;
  REQUIRE(qp->flows == 0);
  ((Cq *)public->recv_cq)->users--;
  DEVICE(public->context)->qps = g_list_remove(DEVICE(public->context)->qps, qp);
  g_queue_clear_full(&qp->receives, g_free);
  g_queue_clear(&qp->signalled);
  return unmake(public->context, qp);
}

static struct ibv_flow *create_flow(struct ibv_qp *qp, struct ibv_flow_attr *attributes) {
  if (!flow_is_valid(attributes) || (lacks("rules") && attributes->num_of_specs > 1))
    return refuse(EOPNOTSUPP);
  REQUIRE(qp->state >= IBV_QPS_RTR && attributes->priority < 16);
  Flow *flow = make(qp->context,
                    &(Flow){{0, qp->context}, (Qp *)qp, g_memdup2(attributes, attributes->size)},
                    sizeof(Flow));
  LOCK;
  flow->qp->flows++;
  DEVICE(qp->context)->flows = g_list_append(DEVICE(qp->context)->flows, flow);
  return &flow->flow;
}

static int destroy_flow(struct ibv_flow *flow) {
  LOCK;
  ((Flow *)flow)->qp->flows--;
  DEVICE(flow->context)->flows = g_list_remove(DEVICE(flow->context)->flows, flow);
  g_free(((Flow *)flow)->attributes);
  return unmake(flow->context, flow);
}

static struct ibv_mr *add_mr(struct ibv_pd *pd, void *address, size_t size, gboolean on_device) {
  static guint keys = 100;
  LOCK;
  Mr *mr = make(pd->context, &(Mr){{pd->context, pd, address, size, .lkey = keys++}, on_device},
                sizeof(Mr));
  DEVICE(pd->context)->mrs = g_list_prepend(DEVICE(pd->context)->mrs, mr);
  return &mr->mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t size, int access) {
  int (*ask)(guint *, int, void *) = cuda("cuPointerGetAttribute");
  guint type = 0;
  gboolean on_device = ask && ask(&type, 2, address) == 0 && type == 2;
  if (lacks(on_device ? "peermem" : "memlock"))
    return refuse(on_device ? EFAULT : ENOMEM);
  REQUIRE(access & IBV_ACCESS_LOCAL_WRITE);
  return add_mr(pd, address, size, on_device);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t size, uint64_t iova,
                                unsigned access) {
  return ibv_reg_mr(pd, address, size, (int)access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t size, uint64_t iova,
                                 int fd, int access) {
  g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd),
                  *name = g_file_read_link(path, NULL);
  REQUIRE(strstr(name, "dmabuf") && lseek(fd, 0, SEEK_END) >= (off_t)size &&
          (iova - offset) % 4096 == 0);
  return lacks("dmabuf") ? refuse(EOPNOTSUPP) : add_mr(pd, (void *)iova, size, TRUE);
}

int ibv_dereg_mr(struct ibv_mr *mr) {
  LOCK;
  DEVICE(mr->context)->mrs = g_list_remove(DEVICE(mr->context)->mrs, mr);
  return unmake(mr->context, mr);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
  return make(context, &(struct ibv_pd){context}, sizeof(struct ibv_pd));
}

int ibv_dealloc_pd(struct ibv_pd *pd) {
  REQUIRE(!DEVICE(pd->context)->mrs && !DEVICE(pd->context)->qps);
  return unmake(pd->context, pd);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits) {
  *limits =
      (struct ibv_device_attr){.max_qp_wr = MOST_DEPTH,
                               .max_cqe = MOST_DEPTH,
                               .max_sge = 2,
                               .device_cap_flags = lacks("checksums") ? 0 : IBV_DEVICE_RAW_IP_CSUM};
  return 0;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *state,
                      size_t size) {
  state->link_layer = IBV_LINK_LAYER_ETHERNET;
  return port == 1 ? 0 : EINVAL;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t size) {
  if (lacks("roce"))
    return ENODATA;
  entry->ndev_ifindex = DEVICE(context)->ifindex;
  return 0;
}

struct ibv_device **ibv_get_device_list(int *count) {
  struct if_nameindex *names = if_nameindex();
  GPtrArray *list = g_ptr_array_new();
  for (struct if_nameindex *name = names; name->if_name; name++) {
    struct ibv_device *device = g_new0(struct ibv_device, 1);
    g_snprintf(device->name, sizeof device->name, "fake_%s", name->if_name);
    g_snprintf(device->ibdev_path, sizeof device->ibdev_path, "%s/%s", g_getenv("DOUBLE_DIR"),
               device->name);
    g_ptr_array_add(list, device);
  }
  if_freenameindex(names);
  g_ptr_array_add(list, NULL);
  return (struct ibv_device **)g_ptr_array_free(list, FALSE);
}

void ibv_free_device_list(struct ibv_device **list) {
  g_strfreev((GStrv)list);
}

const char *ibv_get_device_name(struct ibv_device *device) {
  return device->name;
}

struct ibv_context *ibv_open_device(struct ibv_device *named) {
  Device *device = g_new(Device, 1);
  g_autofree char *folder = g_strconcat(named->ibdev_path, "/ports/1/hw_counters", NULL);
  g_autofree char *counter = g_strconcat(folder, "/out_of_buffer", NULL);
  g_mkdir_with_parents(folder, 0700);
  *device = (Device){{.query_port = query_port,
                      .create_cq_ex = create_cq_ex,
                      .ibv_create_flow = create_flow,
                      .ibv_destroy_flow = destroy_flow,
                      .sz = sizeof(struct verbs_context),
                      .context = {&device->device,
                                  {.poll_cq = poll_cq,
                                   .req_notify_cq = arm,
                                   .post_send = post_send,
                                   .post_recv = post_recv},
                                  .abi_compat = __VERBS_ABI_IS_EXTENDED}},
                     *named,
                     socket(AF_PACKET, SOCK_RAW, 0),
                     open(counter, O_WRONLY | O_CREAT | O_TRUNC, 0600),
                     .ifindex = if_nametoindex(named->name + strlen("fake_"))};
  struct sockaddr_ll address = {AF_PACKET, htons(3), (int)device->ifindex};
  setsockopt(device->fd, SOL_PACKET, PACKET_AUXDATA, &(int){1}, sizeof(int));
  setsockopt(device->fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, &(int){1}, sizeof(int));
  setsockopt(device->fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){64 << 20}, sizeof(int));
  REQUIRE(bind(device->fd, (struct sockaddr *)&address, sizeof address) == 0);
  device->thread = g_thread_new("wire", run_wire, device);
  return &device->verbs.context;
}

int ibv_close_device(struct ibv_context *context) {
  Device *device = DEVICE(context);
  REQUIRE(device->objects == 0);
  g_atomic_int_set(&device->closing, TRUE);
  g_thread_join(device->thread);
  close(device->fd);
  close(device->drops_fd);
  g_free(device);
  return 0;
}
