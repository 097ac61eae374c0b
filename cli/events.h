/* What the verbs for a runtime's events, `deopts` and `gc`, have in common. */
#pragma once

#include "cli/selection.h"

/* As selection_run(). If there are samples but no events, a note in the answer says why there may be none.
 * `what` is their name in the plural. */
Profile *events_run(const Selection *selection, const Query *query, const Arguments *arguments,
                    const char *what, GError **error);
/* answer_json(), with "estimated". */
json_t *events_json(const Profile *profile, const Query *query);
bool events_are_estimated(const Profile *profile);
