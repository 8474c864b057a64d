#include "base/heritage.h"

#include <pthread.h>
#include <unistd.h>

#include "base/list.h"
#include "base/memory.h"
#include "base/span.h"

struct heirloom {
    struct list link;
    int fd;
    char key[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list received = LIST_INIT(received), offered = LIST_INIT(offered);

static struct status *add(struct list *list, const char *key, int fd)
{
    size_t size = strlen(key) + 1;
    struct heirloom *new = mem_alloc(sizeof *new + size);

    if (!new)
        return status_no_memory();
    new->fd = fd;
    memcpy(new->key, key, size);
    pthread_mutex_lock(&lock);
    list_append(list, &new->link);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static int remove_one(struct heirloom *heirloom)
{
    int fd = heirloom->fd;

    list_remove(&heirloom->link);
    mem_free(heirloom);
    return fd;
}

int heritage_take(const char *key)
{
    int fd = -1;

    pthread_mutex_lock(&lock);
    LIST_EACH (heirloom, &received, struct heirloom, link)
        if (fd < 0 && string_equal(heirloom->key, key))
            fd = remove_one(heirloom);
    pthread_mutex_unlock(&lock);
    return fd;
}

struct status *heritage_offer(const char *key, int fd)
{
    return add(&offered, key, fd);
}

void heritage_withdraw(int fd)
{
    pthread_mutex_lock(&lock);
    LIST_EACH (heirloom, &offered, struct heirloom, link)
        if (heirloom->fd == fd)
            remove_one(heirloom);
    pthread_mutex_unlock(&lock);
}

struct status *heritage_each(struct status *(*visit)(void *context, const char *key, int fd),
                             void *context)
{
    struct status *status = NULL;

    pthread_mutex_lock(&lock);
    LIST_EACH (heirloom, &offered, struct heirloom, link)
        if (!status)
            status = visit(context, heirloom->key, heirloom->fd);
    pthread_mutex_unlock(&lock);
    return status;
}

struct status *heritage_receive(const char *key, int fd)
{
    return add(&received, key, fd);
}

void heritage_close_rest(void)
{
    pthread_mutex_lock(&lock);
    LIST_EACH (heirloom, &received, struct heirloom, link)
        close(remove_one(heirloom));
    pthread_mutex_unlock(&lock);
}
