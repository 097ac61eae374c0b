/* What the daemon says of itself and of the processes that it has seen. proto/message.h lists the keys. */
#pragma once

#include "daemon/service/state.h"

json_t *report_status(State *state);
json_t *report_processes(State *state);
/* Call once a minute: recent losses make the daemon unwell, old ones do not. */
void report_start_minute(State *state);
