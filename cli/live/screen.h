/* Draws the live view, with ncurses. */
#pragma once

#include "cli/live/pane.h"

/* What the screen shows beside the pane. */
typedef struct {
    const char *source;
    const char *trouble; /* why the figures are old; NULL if they are not */
    bool paused;
    bool typing; /* in the filter */
    bool help;
} Status;

typedef struct Screen Screen;

/* Takes over the terminal; freeing it gives the terminal back. */
Screen *screen_new(GError **error);
void screen_free(Screen *screen);

/* Scrolls `pane` so that its cursor is in sight. */
void screen_draw(Screen *screen, Pane *pane, const Status *status);
/* The rows that fitted at the last drawing. */
int screen_page(const Screen *screen);
