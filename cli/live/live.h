/* `profctl top` on a terminal: a table that refreshes itself, and that the keyboard explores. */
#pragma once

#include "cli/selection.h"

/* Runs until the user quits. A period that ends now slides with the clock. Fails only if the first query
 * does, or if the terminal cannot be used. */
bool live_run(const Selection *selection, GError **error);
