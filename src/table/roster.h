/* All the tables of the process, and the rules for the mutable ones. Any thread may call these. */
#pragma once

#include "table/rule.h"
#include "table/table.h"

/* Copies the rules, and gives every table the first that selects it, now and from now on. */
MUST_USE struct status *roster_set_rules(const struct table_rule *rules, size_t count);

/* For a table that is complete. The roster holds no reference to it. */
void roster_add(struct table *table);
void roster_remove(struct table *table);

/* The mutable tables. The list, and a reference to each, belong to `arena`. */
struct mutable_table;
MUST_USE struct status *roster_list(struct arena *arena, struct mutable_table ***tables,
                                    size_t *count);

/* The counts include those of tables that are gone. */
struct roster_totals {
    uint64_t tables, rows, bytes, counts[TABLE_COUNTERS];
};

struct roster_totals roster_totals(void);

/* For the evictor, which sleeps until a time or until somebody has called it. */
void roster_call_evictor(void);
void roster_await_call(int64_t deadline);
