#include "cli/live/live.h"

#include "cli/live/fetch.h"
#include "cli/live/screen.h"
#include "cli/when.h"

#include <curses.h>
#include <signal.h>
#include <unistd.h>

#define REFRESH_US (2 * G_TIME_SPAN_SECOND)
/* After a query, rest for at least this many times its length: watching must not load the host. */
#define REST_FACTOR 5
#define POLL_MS 25
#define IDLE_MS 1000
#define LATE_US (5 * G_TIME_SPAN_SECOND)

#define CONTROL(letter) ((letter)&0x1f)
#define ESCAPE 0x1b
#define DELETE 0x7f
/* ncurses's key codes overlap with characters; here they are negative. */
#define NAMED(code) (-(code))

typedef struct {
    Source *source;
    int64_t window_ns;
    Screen *screen;
    Status status;
    Pane *pane;
    GPtrArray *closed; /* panes that `fetch` may still borrow from */
    Fetch *fetch;
    bool outdated;  /* the question has changed since the last query began */
    int64_t due_us; /* of the next refresh */
    int64_t now_ns; /* the end of a sliding period; it stands still in a pause */
    char *failure;
} Live;

static Query next_query(Live *live)
{
    Query query = live->pane->query;
    if (!live->status.paused)
        live->now_ns = when_now();
    if (live->window_ns > 0) {
        query.since_ns = live->now_ns - live->window_ns;
        query.until_ns = live->now_ns;
    }
    return query;
}

static void collect(Live *live)
{
    g_autoptr(GError) error = NULL;
    live->due_us =
        g_get_monotonic_time() + MAX(REFRESH_US, REST_FACTOR * MIN(fetch_age_us(live->fetch), LATE_US));
    g_autoptr(Profile) answer = fetch_finish(g_steal_pointer(&live->fetch), &error);
    g_ptr_array_set_size(live->closed, 0);
    g_free(live->failure);
    live->failure = answer ? NULL : g_strdup_printf("Not up to date, retrying: %s", error->message);
    if (answer && !live->outdated && !(live->status.paused && live->pane->answer))
        pane_take(live->pane, g_steal_pointer(&answer));
}

/* Ends and starts queries. Returns whether the screen has something new to show. */
static bool keep_fresh(Live *live)
{
    bool answered = live->fetch && fetch_wait(live->fetch, 0);
    if (answered)
        collect(live);
    bool changing = live->window_ns > 0 && !live->status.paused;
    bool due = (changing || live->failure) && g_get_monotonic_time() >= live->due_us;
    if (!live->fetch && (live->outdated || due)) {
        Query query = next_query(live);
        live->fetch = fetch_start(live->source, &query);
        live->outdated = false;
    }
    const char *before = live->status.trouble;
    bool late = live->fetch && fetch_age_us(live->fetch) > LATE_US;
    live->status.trouble = late ? "Not up to date: still waiting for an answer" : live->failure;
    return answered || live->status.trouble != before;
}

static void show_pane(Live *live, Pane *pane)
{
    live->pane = pane;
    live->outdated = true;
}

static void go_back(Live *live)
{
    Pane *pane = live->pane;
    if (pane->filter->len) {
        g_string_truncate(pane->filter, 0);
        pane_arrange(pane);
    } else if (pane->parent) {
        g_ptr_array_add(live->closed, pane);
        show_pane(live, pane->parent);
    }
}

static void type_in_filter(Live *live, int key)
{
    GString *filter = live->pane->filter;
    if (key == '\n' || key == NAMED(KEY_ENTER)) {
        live->status.typing = false;
        return;
    }
    if (key == ESCAPE || key == CONTROL('u')) {
        g_string_truncate(filter, 0);
        live->status.typing = key != ESCAPE;
    } else if (key == NAMED(KEY_BACKSPACE) || key == DELETE || key == CONTROL('h')) {
        const char *last = g_utf8_find_prev_char(filter->str, filter->str + filter->len);
        g_string_truncate(filter, last ? last - filter->str : 0);
    } else if (key > 0 && g_unichar_isprint(key)) {
        g_string_append_unichar(filter, key);
    }
    pane_arrange(live->pane);
}

static bool move_cursor(Live *live, int key)
{
    int page = screen_page(live->screen);
    const int moves[][2] = {
        {NAMED(KEY_UP), -1},
        {NAMED(KEY_DOWN), 1},
        {NAMED(KEY_PPAGE), -page},
        {NAMED(KEY_NPAGE), page},
        {NAMED(KEY_HOME), INT_MIN},
        {NAMED(KEY_END), INT_MAX},
        {'k', -1},
        {'j', 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(moves); i++) {
        if (moves[i][0] == key && (key < 0 || !live->status.typing)) {
            pane_move(live->pane, moves[i][1]);
            return true;
        }
    }
    return false;
}

static void obey(Live *live, int key)
{
    Pane *pane = live->pane;
    switch (key) {
    case '\n':
    case NAMED(KEY_ENTER):
    case NAMED(KEY_RIGHT):
        if ((pane = pane_open(pane)))
            show_pane(live, pane);
        break;
    case ESCAPE:
    case DELETE:
    case NAMED(KEY_BACKSPACE):
    case NAMED(KEY_LEFT):
        go_back(live);
        break;
    case 's':
    case 'r':
        pane->sort = (pane->sort + (key == 's')) % SORT_COUNT;
        pane->reversed = key == 'r' && !pane->reversed;
        pane_arrange(pane);
        break;
    case 'g':
    case 'G':
    case '\t':
    case NAMED(KEY_BTAB):
        pane_regroup(pane, key == 'g' || key == '\t' ? 1 : -1);
        live->outdated = true;
        break;
    case 'p':
    case ' ':
        live->status.paused = !live->status.paused;
        break;
    default:
        live->status.typing = key == '/';
        live->status.help = key == '?' || key == 'h';
    }
}

/* Returns false to quit. */
static bool press(Live *live, int key)
{
    if (key == CONTROL('c') || (key == 'q' && !live->status.typing && !live->status.help))
        return false;
    if (key == NAMED(KEY_RESIZE) || key == CONTROL('l'))
        clearok(stdscr, TRUE);
    else if (key == CONTROL('z'))
        kill(0, SIGTSTP);
    else if (live->status.help)
        live->status.help = false;
    else if (!move_cursor(live, key))
        (live->status.typing ? type_in_filter : obey)(live, key);
    return true;
}

static void serve(Live *live)
{
    /* A terminal that has hung up is none any more, and answers every read at once. */
    for (bool changed = true; isatty(STDIN_FILENO);) {
        if (keep_fresh(live) || changed)
            screen_draw(live->screen, live->pane, &live->status);
        wint_t key;
        timeout(live->fetch ? POLL_MS : IDLE_MS);
        int kind = get_wch(&key);
        changed = kind != ERR;
        if (changed && !press(live, kind == KEY_CODE_YES ? NAMED((int)key) : (int)key))
            return;
    }
}

static void close_pane(gpointer pane)
{
    pane_close(pane);
}

bool live_run(const Selection *selection, GError **error)
{
    g_autoptr(GPtrArray) closed = g_ptr_array_new_with_free_func(close_pane);
    Live live = {.source = selection->source,
                 .window_ns = selection->window_ns,
                 .now_ns = selection->now_ns,
                 .status.source = selection->source->name,
                 .pane = pane_new(&selection->query),
                 .closed = closed};
    Selection patient = *selection;
    patient.allow_empty = selection->window_ns > 0; /* samples may yet come */
    pane_take(live.pane, selection_run(&patient, &live.pane->query, error));
    live.due_us = g_get_monotonic_time() + REFRESH_US;
    live.screen = live.pane->answer ? screen_new(error) : NULL;
    bool started = live.screen;
    if (started)
        serve(&live);
    screen_free(live.screen);

    /* A query cannot be called off, and it uses the source, which the caller is about to free. */
    if (live.fetch && !fetch_wait(live.fetch, POLL_MS * G_TIME_SPAN_MILLISECOND))
        _exit(EXIT_SUCCESS);
    if (live.fetch)
        profile_free(fetch_finish(live.fetch, NULL));
    while (live.pane)
        live.pane = pane_close(live.pane);
    g_free(live.failure);
    return started;
}
