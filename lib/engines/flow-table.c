/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/flow-table.h"

#include "flow/syntax.h"

static gboolean check_room(const DqFlowTable *table, guint more, GError **error) {
  guint count = more;
  for (guint queue = 0; queue < DQ_MAX_QUEUES; queue++)
    count += table->rules[queue] ? table->rules[queue]->len : 0;
  return count <= DQ_MAX_FLOWS ||
         dq_refuse(error, "flows has %u rules and the limit is %d. Use ranges and prefixes.", count,
                   DQ_MAX_FLOWS);
}

gboolean dq_flow_table_join(DqFlowTable *table, const DqRxSettings *settings, GError **error) {
  g_autoptr(GArray) rules = g_array_new(FALSE, FALSE, sizeof(DqRule));
  const guint queue = settings->link.queue;
  if (!dq_rules_parse(rules, settings->flows, 0, queue, error) ||
      !check_room(table, rules->len, error))
    return FALSE;
  table->takes_all |= (guint64)(rules->len == 0) << queue;
  table->takes_rest |= (guint64)(rules->len == 0 || !settings->isolate) << queue;
  table->rules[queue] = g_steal_pointer(&rules);
  return TRUE;
}

void dq_flow_table_leave(DqFlowTable *table, guint queue) {
  g_clear_pointer(&table->rules[queue], g_array_unref);
  table->takes_all &= ~((guint64)1 << queue);
  table->takes_rest &= ~((guint64)1 << queue);
}

static gboolean has_id(const GArray *rules, guint id) {
  for (guint i = 0; i < rules->len; i++)
    if (g_array_index(rules, DqRule, i).id == id)
      return TRUE;
  return FALSE;
}

gboolean dq_flow_table_add(DqFlowTable *table, guint queue, const char *text, guint *id,
                           GError **error) {
  g_autoptr(GArray) new = g_array_new(FALSE, FALSE, sizeof(DqRule));
  GArray *rules = table->rules[queue];
  /* Flow 0 is that of a queue without rules. */
  for (*id = 1; has_id(rules, *id); ++*id)
    ;
  if (!dq_rules_parse(new, text, *id, queue, error) || !check_room(table, 1, error))
    return FALSE;
  if (new->len != 1)
    return dq_refuse(error, "\"%s\" is not one rule. Add one at a time.", text ? text : "");
  *id = g_array_index(new, DqRule, 0).id;
  if (has_id(rules, *id))
    return dq_refuse(error, "\"%s\" has the id of another rule. Choose another, or none.", text);
  g_array_prepend_vals(rules, new->data, 1);
  return TRUE;
}

gboolean dq_flow_table_remove(DqFlowTable *table, guint queue, guint id, GError **error) {
  GArray *rules = table->rules[queue];
  if (!has_id(rules, id))
    return dq_refuse(error, "No rule has the id %u. Give one from flows or from add-flow.", id);
  for (guint i = rules->len; i-- > 0;)
    if (g_array_index(rules, DqRule, i).id == id)
      g_array_remove_index(rules, i);
  return TRUE;
}

DqFlows *dq_flow_table_compile(const DqFlowTable *table) {
  g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(DqRule));
  guint64 queues = 0;
  for (guint queue = 0; queue < DQ_MAX_QUEUES; queue++) {
    if (table->rules[queue])
      g_array_append_vals(all, table->rules[queue]->data, table->rules[queue]->len);
    queues |= (guint64)(table->rules[queue] != NULL) << queue;
  }
  guint given = all->len + (table->takes_all != queues);
  if (table->takes_rest) {
    /* Queues with consecutive numbers that all take unmatched packets share them by RSS. */
    guint first = __builtin_ctzl(table->takes_rest);
    DqRule rest = dq_rule_for_all(table->takes_all >> first & 1 ? 0 : DQ_UNMATCHED_FLOW, first);
    rest.spares_listeners = true;
    while (first + rest.queues < DQ_MAX_QUEUES && table->takes_rest >> (first + rest.queues) & 1)
      rest.queues++;
    g_array_append_val(all, rest);
  }
  return dq_flows_new(all, given, queues, table->drop_all);
}
