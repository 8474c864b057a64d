/* An intrusive, circular, doubly linked list. It takes no locks. */
#pragma once

#include "base/macros.h"

struct list {
    struct list *next, *previous;
};

#define LIST_INIT(list)                                                                            \
    {                                                                                              \
        &(list), &(list)                                                                           \
    }

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

/* For a link that was initialised or removed: whether it is in no list. */
static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

/* Puts `link` last in the list, or before `list` if that is itself a link. */
static inline void list_append(struct list *list, struct list *link)
{
    link->next = list;
    link->previous = list->previous;
    list->previous->next = link;
    list->previous = link;
}

/* Removing twice is harmless. */
static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/* Moves all of `from` to the end of `list`. */
static inline void list_move_all(struct list *list, struct list *from)
{
    if (list_is_empty(from))
        return;
    from->next->previous = list->previous;
    from->previous->next = list;
    list->previous->next = from->next;
    list->previous = from->previous;
    list_init(from);
}

static inline void *list_item(const struct list *list, struct list *link, size_t offset)
{
    return link == list ? NULL : (char *)link - offset;
}

/* The first item, or NULL. */
#define LIST_FIRST(list, type, member)                                                             \
    ((type *)list_item(list, (list)->next, offsetof(type, member)))

#define LIST_AFTER(list, item, type, member)                                                       \
    ((item) ? (type *)list_item(list, (item)->member.next, offsetof(type, member)) : NULL)

/* Declares `item` and visits each. The body may remove or free the item that it visits. */
#define LIST_EACH(item, list, type, member)                                                        \
    for (type *item = LIST_FIRST(list, type, member),                                              \
              *item##_next = LIST_AFTER(list, item, type, member);                                 \
         item; item = item##_next, item##_next = LIST_AFTER(list, item, type, member))
