/* Room on the disk that is held back for the upkeep, since even a deletion must first be written to the log.
 * It is a file without a name, so it goes when the daemon does. */
#pragma once

#include <sys/types.h>

typedef struct {
    int fd; /* -1 where the file system has no such files; then nothing is held */
    off_t wanted;
    off_t held;
} Reserve;

/* Holds nothing yet. */
Reserve reserve_open(const char *directory);
void reserve_close(Reserve *reserve);
/* Takes what is missing, as far as the disk has it. */
void reserve_fill(Reserve *reserve);
void reserve_release(Reserve *reserve);
