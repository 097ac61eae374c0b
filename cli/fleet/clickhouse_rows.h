/* A parcel as rows of ClickHouse's tables. */
#pragma once

#include "cli/fleet/backend.h"
#include "cli/fleet/clickhouse.h"

/* Appends to each table's rows. `known_frames` holds the ids, as uint64_t, of frames that need no row; it
 * gains the others. But for those, equal parcels give equal bytes. */
void clickhouse_write_rows(const Profile *parcel, const Sender *sender, InternTable *known_frames,
                           GString *const tables[TABLE_COUNT]);
