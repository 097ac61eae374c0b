#include "cli/live/screen.h"

#include "cli/describe.h"
#include "cli/text.h"
#include "proto/error.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <wchar.h>

#define ESCAPE_DELAY_MS 25
#define BAR_COLUMNS 10
#define EIGHTHS 8
/* Narrower terminals go without the bars. */
#define LEAST_COLUMNS_FOR_BARS 80
#define LEAST_CORES 0.005 /* that round to more than 0.00 */
#define MAX_NOTICES 3
#define KEYS_BESIDE_FILTER 2 /* the last ones */

/* Colour pairs, less one: each Category has one, and then these. */
enum {
    TINT_ACCENT = CATEGORY_COUNT,
    TINT_ALARM,
    TINT_COUNT
};

/* Middle tones, which show on dark and on light backgrounds. */
static const struct {
    short of_256, of_8;
} tints[TINT_COUNT] = {
    [CATEGORY_SCRIPT] = {208, COLOR_YELLOW},
    [CATEGORY_NATIVE] = {74, COLOR_CYAN},
    [CATEGORY_KERNEL] = {140, COLOR_MAGENTA},
    [CATEGORY_GC] = {71, COLOR_GREEN},
    [CATEGORY_OTHER] = {245, -1},
    [CATEGORY_PROCESS] = {103, COLOR_BLUE},
    [TINT_ACCENT] = {208, COLOR_YELLOW},
    [TINT_ALARM] = {167, COLOR_RED},
};

static const struct {
    const char *key, *brief, *meaning; /* `brief` is for the last line of the screen, if the key is there */
} keys[] = {
    {"↑ ↓", NULL, "Move; also j, k, Page Up, Page Down, Home and End"},
    {"Enter", "open", "A function's callers and callees; the functions of a process or service"},
    {"Esc", "back", "Clear the filter, or go back"},
    {"/", "filter", "Show the rows that hold some text"},
    {"s", "sort", "Sort by self, total or name"},
    {"r", NULL, "Reverse the order"},
    {"g", "group", "Group by function, line, module, process, thread, ...; G goes back"},
    {"p", "pause", "Stop and resume refreshing"},
    {"?", "help", "This page"},
    {"q", "quit", "Quit"},
};

struct Screen {
    SCREEN *terminal;
    bool coloured;
    bool unicode;
    int page;
    /* The pen. Text past the right edge is dropped, never wrapped. */
    int y, x;
    attr_t line_style; /* if set, it overrides every style on the line */
};

static bool use_unicode(void)
{
    setlocale(LC_CTYPE, "");
    /* No locale, as in most containers, says nothing of the terminal. */
    if (g_str_equal(setlocale(LC_CTYPE, NULL), "C"))
        setlocale(LC_CTYPE, "C.UTF-8");
    return g_str_equal(nl_langinfo(CODESET), "UTF-8");
}

Screen *screen_new(GError **error)
{
    bool unicode = use_unicode();
    /* An exported LINES or COLUMNS would otherwise hold whatever becomes of the window. */
    g_unsetenv("LINES");
    g_unsetenv("COLUMNS");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal) {
        error_set(error, "cannot draw on a terminal of type \"%s\"; set TERM, or use --once",
                  g_getenv("TERM") ? g_getenv("TERM") : "");
        return NULL;
    }
    raw();
    noecho();
    keypad(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    const char *no_color = g_getenv("NO_COLOR");
    Screen *screen = g_new(Screen, 1);
    *screen = (Screen){.terminal = terminal, .unicode = unicode, .page = 1};
    screen->coloured =
        !(no_color && *no_color) && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (int tint = 0; screen->coloured && tint < TINT_COUNT; tint++)
        init_pair(tint + 1, COLORS == 256 ? tints[tint].of_256 : tints[tint].of_8, -1);
    return screen;
}

void screen_free(Screen *screen)
{
    if (!screen)
        return;
    endwin();
    delscreen(screen->terminal);
    g_free(screen);
}

int screen_page(const Screen *screen)
{
    return screen->page;
}

static attr_t tinted(const Screen *screen, int tint)
{
    return screen->coloured ? COLOR_PAIR(tint + 1) : A_NORMAL;
}

static void start_line(Screen *screen, int y, attr_t style)
{
    screen->y = y;
    screen->x = 1;
    screen->line_style = style;
    mvhline(y, 0, ' ' | style, COLS);
}

static void put(Screen *screen, attr_t style, const char *text)
{
    g_autofree char *printable = text_printable(text);
    if (move(screen->y, screen->x) == ERR)
        return;
    attrset(screen->line_style ? screen->line_style : style);
    for (const char *at = printable; *at && screen->x < COLS; at = g_utf8_next_char(at)) {
        wchar_t character = g_utf8_get_char(at);
        if (wcwidth(character) < 0)
            character = L'?';
        if (screen->x + wcwidth(character) >= COLS) {
            addwstr(screen->unicode ? L"…" : L"~");
            screen->x = COLS;
            break;
        }
        addnwstr(&character, 1);
        screen->x += wcwidth(character);
    }
    attrset(A_NORMAL);
}

G_GNUC_PRINTF(3, 4) static void put_formatted(Screen *screen, attr_t style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    put(screen, style, text);
}

static void draw_title(Screen *screen, const Pane *pane, const Status *status)
{
    start_line(screen, 0, A_NORMAL);
    put(screen, A_BOLD | tinted(screen, TINT_ACCENT), "profd ");
    if (status->paused)
        put(screen, A_BOLD | tinted(screen, TINT_ALARM), "[paused] ");
    put(screen, A_BOLD, status->source);
    for (Selector selector = 0; selector < SELECT_COUNT; selector++)
        for (char **value = pane->query.select[selector]; value && *value; value++)
            put_formatted(screen, A_NORMAL, " · %s %s", selector_name(selector), *value);
    if (pane->calls)
        put_formatted(screen, A_NORMAL, " · calls of %s", pane->title);
    else
        put_formatted(screen, A_NORMAL, " · by %s", grouping_name(pane->query.group));
}

/* Breaks `text` at spaces, over the lines from `y` to before `end`. Returns the next free line. */
static int draw_paragraph(Screen *screen, int y, int end, attr_t style, const char *text)
{
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    for (char **word = words; *word; word++) {
        if (word == words || (y < end && screen->x + (int)text_width(*word) + 1 >= COLS)) {
            if (y >= end)
                break;
            start_line(screen, y++, A_NORMAL);
        } else {
            put(screen, style, " ");
        }
        put(screen, style, *word);
    }
    return y;
}

/* Returns the next free line. */
static int draw_coverage(Screen *screen, const Pane *pane, const Status *status)
{
    g_autofree char *coverage = pane->answer ? describe_coverage(&pane->answer->coverage) : g_strdup("");
    int y = draw_paragraph(screen, 1, MIN(3, LINES / 3), A_DIM, coverage);
    int end = MIN(y + MAX_NOTICES, LINES / 2);
    if (status->trouble)
        y = draw_paragraph(screen, y, end, A_BOLD | tinted(screen, TINT_ALARM), status->trouble);
    g_auto(GStrv) caveats = pane->answer ? describe_caveats(pane->answer, &pane->query) : NULL;
    for (char **caveat = caveats; caveat && *caveat; caveat++)
        y = draw_paragraph(screen, y, end, tinted(screen, TINT_ACCENT), *caveat);
    return y;
}

static void draw_columns(Screen *screen, const Pane *pane, int y)
{
    const char *marks[SORT_COUNT] = {"", "", ""};
    bool upwards = pane->reversed != (pane->sort == SORT_NAME);
    marks[pane->sort] = screen->unicode ? (upwards ? "↑" : "↓") : (upwards ? "^" : "v");
    g_autofree char *name =
        g_ascii_strup(grouping_name(pane->calls ? GROUP_FUNCTION : pane->query.group), -1);
    start_line(screen, y, A_BOLD | A_UNDERLINE);
    put_formatted(screen, A_NORMAL, "  SELF%1s  TOTAL%1s  CORES  %*s%s%s", marks[SORT_SELF],
                  marks[SORT_TOTAL], COLS >= LEAST_COLUMNS_FOR_BARS ? BAR_COLUMNS + 1 : 0, "", name,
                  marks[SORT_NAME]);
}

/* What the cores and the bar of a row show. */
static Amount measured(const Pane *pane, const Row *row)
{
    return pane->calls || pane->sort == SORT_TOTAL ? row->total : row->self;
}

static void draw_bar(Screen *screen, Category category, double fraction)
{
    static const char *const blocks[EIGHTHS + 1] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    int eighths = fraction > 0 ? MAX(1, (int)(fraction * BAR_COLUMNS * EIGHTHS)) : 0;
    attr_t line_style = screen->line_style;
    screen->line_style = A_NORMAL; /* in reverse video, a bar would read as its own remainder */
    for (int column = 0; column < BAR_COLUMNS; column++, eighths -= EIGHTHS) {
        const char *plain = eighths > 0 ? "|" : " ";
        put(screen, tinted(screen, category), screen->unicode ? blocks[CLAMP(eighths, 0, EIGHTHS)] : plain);
    }
    screen->line_style = line_style;
    put(screen, A_NORMAL, " ");
}

static void draw_row(Screen *screen, const Pane *pane, const Row *row, uint64_t most)
{
    const Coverage *coverage = &pane->answer->coverage;
    bool call = row->section == SECTION_CALLERS || row->section == SECTION_CALLEES;
    if (call)
        put_formatted(screen, A_NORMAL, "%7s", "");
    else
        put_formatted(screen, A_BOLD, "%5.1f%% ", 100 * coverage_share(coverage, row->self));
    put_formatted(screen, A_NORMAL, "%6.1f%% ", 100 * coverage_share(coverage, row->total));
    double cores = coverage_cores(coverage, measured(pane, row));
    if (cores >= LEAST_CORES)
        put_formatted(screen, A_NORMAL, "%7.2f  ", cores);
    else
        put_formatted(screen, A_DIM, "%7s  ", cores > 0 ? "<0.01" : "-");
    if (COLS >= LEAST_COLUMNS_FOR_BARS)
        draw_bar(screen, row->category, (double)amount_size(measured(pane, row)) / most);
    put(screen, row->section == SECTION_FUNCTION ? A_BOLD : A_NORMAL, row->name);
    const char *place = row->category == CATEGORY_KERNEL ? "[kernel]" : row->place;
    /* Of a path that does not fit, the end tells most. */
    const char *tail = place;
    while (screen->x + 3 + (int)text_width(tail) >= COLS && *tail && strchr(tail + 1, '/'))
        tail = strchr(tail + 1, '/');
    if (*place)
        put_formatted(screen, A_DIM, "  %s%s", tail == place ? "" : "…", tail);
}

/* The lines of the list: a Row, or NULL for the heading of the section that follows. */
static GPtrArray *list_lines(const Pane *pane, unsigned *cursor_line)
{
    GPtrArray *lines = g_ptr_array_new();
    Section section = SECTION_TABLE;
    for (guint i = 0; i < pane->shown->len; i++) {
        Row *row = pane->shown->pdata[i];
        if (row->section != section)
            g_ptr_array_add(lines, NULL);
        section = row->section;
        if (i == pane->cursor)
            *cursor_line = lines->len;
        g_ptr_array_add(lines, row);
    }
    return lines;
}

static void draw_rows(Screen *screen, Pane *pane, int top)
{
    static const char *const headings[] = {
        [SECTION_CALLERS] = "Callers", [SECTION_FUNCTION] = "Function", [SECTION_CALLEES] = "Callees"};
    unsigned cursor = 0;
    g_autoptr(GPtrArray) lines = list_lines(pane, &cursor);
    int page = screen->page = MAX(LINES - 1 - top, 1);
    int scroll = pane->cursor ? MIN((int)pane->scroll, MAX((int)lines->len - page, 0)) : 0;
    pane->scroll = CLAMP(scroll, (int)cursor - page + 1, (int)cursor);
    uint64_t most = 1;
    for (guint i = 0; i < pane->shown->len; i++)
        most = MAX(most, amount_size(measured(pane, pane->shown->pdata[i])));
    for (unsigned i = pane->scroll; i < MIN(lines->len, pane->scroll + page); i++) {
        start_line(screen, top + i - pane->scroll, i == cursor ? A_REVERSE : A_NORMAL);
        if (lines->pdata[i])
            draw_row(screen, pane, lines->pdata[i], most);
        else
            put(screen, A_BOLD | tinted(screen, TINT_ACCENT),
                headings[((Row *)lines->pdata[i + 1])->section]);
    }
    if (!lines->len) {
        start_line(screen, top, A_NORMAL);
        put(screen, A_DIM,
            !pane->answer     ? "Loading..."
            : pane->rows->len ? "No row matches."
                              : "No samples.");
    }
}

static void draw_help(Screen *screen, int top)
{
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        start_line(screen, top + i, A_NORMAL);
        put(screen, A_BOLD | tinted(screen, TINT_ACCENT), keys[i].key);
        screen->x = strlen(" Enter  ");
        put(screen, A_NORMAL, keys[i].meaning);
    }
}

static void draw_footer(Screen *screen, const Pane *pane, const Status *status)
{
    start_line(screen, LINES - 1, A_NORMAL);
    if (status->typing || pane->filter->len) {
        put(screen, A_BOLD | tinted(screen, TINT_ACCENT), "filter: ");
        put(screen, A_BOLD, pane->filter->str);
        put(screen, status->typing ? A_REVERSE : A_NORMAL, " ");
        put_formatted(screen, A_DIM, " %u of %u rows  ", pane->shown->len, pane->rows->len);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(keys) && !status->typing; i++) {
        if (keys[i].brief && (!pane->filter->len || i + KEYS_BESIDE_FILTER >= G_N_ELEMENTS(keys))) {
            put(screen, A_BOLD, keys[i].key);
            put_formatted(screen, A_DIM, " %s%s", keys[i].brief, i + 1 < G_N_ELEMENTS(keys) ? "  " : "");
        }
    }
}

void screen_draw(Screen *screen, Pane *pane, const Status *status)
{
    erase();
    draw_title(screen, pane, status);
    int y = draw_coverage(screen, pane, status) + (LINES > 12);
    if (status->help) {
        draw_help(screen, y);
    } else {
        draw_columns(screen, pane, y);
        draw_rows(screen, pane, y + 1);
    }
    draw_footer(screen, pane, status);
    refresh();
}
