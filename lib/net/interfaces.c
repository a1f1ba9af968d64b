/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "net/interfaces.h"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#define PTP_GROUP 0xE0000181 /* 224.0.1.129 */

/* Returns the kernel's answers to a request for a whole table, each as a GBytes without its
 * netlink header. */
static GPtrArray *dump(int protocol, guint16 type, gconstpointer request, gsize size) {
  GPtrArray *answers = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
  const gsize room = 65536;
  g_autofree struct nlmsghdr *buffer = g_malloc(room);
  *buffer = (struct nlmsghdr){.nlmsg_len = NLMSG_LENGTH(size),
                              .nlmsg_type = type,
                              .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
  memcpy(NLMSG_DATA(buffer), request, size);
  const int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
  if (fd < 0)
    return answers;
  gboolean has_more = send(fd, buffer, buffer->nlmsg_len, 0) > 0;
  for (gssize left; has_more && (left = TEMP_FAILURE_RETRY(recv(fd, buffer, room, 0))) > 0;)
    for (const struct nlmsghdr *message = buffer; has_more && NLMSG_OK(message, left);
         message = NLMSG_NEXT(message, left)) {
      has_more = message->nlmsg_type >= NLMSG_MIN_TYPE;
      if (has_more)
        g_ptr_array_add(answers, g_bytes_new(NLMSG_DATA(message), NLMSG_PAYLOAD(message, 0)));
    }
  close(fd);
  return answers;
}

/* Returns the value of the attribute @type, of those that follow a header of @header_size bytes. */
static const guint32 *find_attribute(GBytes *answer, gsize header_size, guint16 type) {
  gsize size;
  const guint8 *data = g_bytes_get_data(answer, &size);
  gssize left = (gssize)(size - header_size);
  for (const struct rtattr *each = (gconstpointer)(data + header_size); RTA_OK(each, left);
       each = RTA_NEXT(each, left))
    if (each->rta_type == type)
      return RTA_DATA(each);
  return NULL;
}

static gboolean has(const GArray *interfaces, guint ifindex) {
  for (guint i = 0; i < interfaces->len; i++)
    if (g_array_index(interfaces, guint, i) == ifindex)
      return TRUE;
  return FALSE;
}

static guint read_link_index(GBytes *link, guint16 type) {
  const guint32 *value = find_attribute(link, sizeof(struct ifinfomsg), type);
  return value ? *value : 0;
}

/* A VLAN names the interface below it as its link. So does each end of a veth, but then the other
 * end does the same, or is in another namespace. */
GArray *dq_interface_list_stack(guint ifindex) {
  const struct ifinfomsg request = {0};
  g_autoptr(GPtrArray) links = dump(NETLINK_ROUTE, RTM_GETLINK, &request, sizeof request);
  GArray *stack = g_array_new(FALSE, FALSE, sizeof(guint));
  g_array_append_val(stack, ifindex);
  guint peer = 0;
  for (guint i = 0; i < links->len; i++) {
    const struct ifinfomsg *link = g_bytes_get_data(links->pdata[i], NULL);
    if ((guint)link->ifi_index == ifindex &&
        !find_attribute(links->pdata[i], sizeof *link, IFLA_LINK_NETNSID))
      peer = read_link_index(links->pdata[i], IFLA_LINK);
  }
  for (guint level = 0; level < stack->len; level++)
    for (guint i = 0; i < links->len; i++) {
      const struct ifinfomsg *link = g_bytes_get_data(links->pdata[i], NULL);
      const guint lower = g_array_index(stack, guint, level), index = link->ifi_index;
      const gboolean is_on_it = read_link_index(links->pdata[i], IFLA_LINK) == lower &&
                                !find_attribute(links->pdata[i], sizeof *link, IFLA_LINK_NETNSID);
      const guint upper = index == lower ? read_link_index(links->pdata[i], IFLA_MASTER)
                          : is_on_it && index != peer ? index
                                                      : 0;
      if (upper && !has(stack, upper))
        g_array_append_val(stack, upper);
    }
  return stack;
}

gboolean dq_interfaces_have_default_route(const GArray *interfaces) {
  const struct rtmsg request = {0};
  g_autoptr(GPtrArray) routes = dump(NETLINK_ROUTE, RTM_GETROUTE, &request, sizeof request);
  for (guint i = 0; i < routes->len; i++) {
    const struct rtmsg *route = g_bytes_get_data(routes->pdata[i], NULL);
    const guint32 *ifindex = find_attribute(routes->pdata[i], sizeof *route, RTA_OIF);
    if (route->rtm_dst_len == 0 && route->rtm_type == RTN_UNICAST && ifindex &&
        has(interfaces, *ifindex))
      return TRUE;
  }
  return FALSE;
}

/* Netlink lists these groups only from Linux 6.14 on. In the file, a line that begins with an
 * interface's index is followed by an indented line for each of its groups. */
gboolean dq_interfaces_have_ptp(const GArray *interfaces) {
  g_autofree char *text = NULL;
  if (!g_file_get_contents("/proc/thread-self/net/igmp", &text, NULL, NULL))
    return FALSE;
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  guint ifindex = 0;
  for (char **line = lines; *line; line++)
    if (**line != '\t')
      ifindex = g_ascii_strtoull(*line, NULL, 10);
    else if (g_ascii_strtoull(*line, NULL, 16) == htonl(PTP_GROUP) && has(interfaces, ifindex))
      return TRUE;
  return FALSE;
}

void dq_interfaces_find_bound_ports(const GArray *interfaces, GHashTable *ports) {
  static const guint8 families[] = {AF_INET, AF_INET6};
  for (guint family = 0; family < G_N_ELEMENTS(families); family++) {
    const struct inet_diag_req_v2 request = {.sdiag_family = families[family],
                                             .sdiag_protocol = IPPROTO_UDP,
                                             .idiag_states = G_MAXUINT32};
    g_autoptr(GPtrArray) sockets =
        dump(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, &request, sizeof request);
    for (guint i = 0; i < sockets->len; i++) {
      const struct inet_diag_msg *found = g_bytes_get_data(sockets->pdata[i], NULL);
      if (has(interfaces, found->id.idiag_if))
        g_hash_table_add(ports, GUINT_TO_POINTER(ntohs(found->id.idiag_sport)));
    }
  }
}
