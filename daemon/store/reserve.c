#include "daemon/store/reserve.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MAX_BYTES (4U << 20)
/* Of a small disk it takes one part in so many. */
#define ONE_PART_IN 16
#define PIECE_BYTES (64 << 10)

Reserve reserve_open(const char *directory)
{
    Reserve reserve = {.fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR)};
    struct statvfs disk;
    if (reserve.fd >= 0 && fstatvfs(reserve.fd, &disk) == 0)
        reserve.wanted = (off_t)MIN(disk.f_blocks * disk.f_frsize / ONE_PART_IN, MAX_BYTES);
    return reserve;
}

void reserve_close(Reserve *reserve)
{
    if (reserve->fd >= 0)
        close(reserve->fd);
    *reserve = (Reserve){.fd = -1};
}

void reserve_fill(Reserve *reserve)
{
    while (reserve->held < reserve->wanted && fallocate(reserve->fd, 0, reserve->held, PIECE_BYTES) == 0)
        reserve->held += PIECE_BYTES;
}

void reserve_release(Reserve *reserve)
{
    if (reserve->held && ftruncate(reserve->fd, 0) == 0)
        reserve->held = 0;
}
