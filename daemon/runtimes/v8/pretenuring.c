#include "daemon/runtimes/v8/pretenuring.h"

#include "daemon/model/clock.h"
#include "daemon/runtimes/v8/site_ledger.h"
#include "daemon/runtimes/v8/site_scan.h"

#define STEP_PAUSE_NS CLOCK_MILLISECOND
#define READING_PERIOD_NS (100 * CLOCK_MILLISECOND)
/* A scan is repeated after this long, plus as much again for so many of its steps; and this many times
 * sooner while there is a site that it has not placed, since a collection may move that. */
#define SCAN_PERIOD_NS (2 * CLOCK_SECOND)
#define STEPS_PER_PERIOD 20
#define HURRY 10
#define MAX_LAST_STEPS 100 /* sampling waits for these */

typedef struct {
    V8FoundSite place; /* without a function until a scan has found it; that one is referenced */
    V8SiteLedger ledger;
    bool is_gone; /* from its address */
} Row;

struct RuntimeSurvey {
    V8SiteScan *scan;
    GPtrArray *rows;        /* in the order of their making */
    GHashTable *by_address; /* those that are not gone */
    bool is_scanning, has_news;
    int64_t steps, scanned_ns;
};

static void row_free(void *data)
{
    frame_unref(((Row *)data)->place.function);
    g_free(data);
}

static Row *find_row(const RuntimeSurvey *survey, uint64_t site)
{
    return g_hash_table_lookup(survey->by_address, GSIZE_TO_POINTER(site));
}

/* NULL past the limit. */
static Row *add_row(RuntimeSurvey *survey, uint64_t site)
{
    if (survey->rows->len == V8_MAX_SURVEYED_SITES)
        return NULL;
    Row *row = g_new0(Row, 1);
    row->place.site = site;
    g_ptr_array_add(survey->rows, row);
    g_hash_table_insert(survey->by_address, GSIZE_TO_POINTER(site), row);
    return row;
}

static void retire_row(RuntimeSurvey *survey, Row *row)
{
    row->is_gone = true;
    g_hash_table_remove(survey->by_address, GSIZE_TO_POINTER(row->place.site));
}

static guint place_hash(gconstpointer key)
{
    const V8FoundSite *place = key;
    return g_int64_hash(&(uint64_t){place->identity * V8_MAX_SURVEYED_SITES + place->number});
}

static gboolean is_same_place(gconstpointer left, gconstpointer right)
{
    const V8FoundSite *a = left, *b = right;
    return a->heap == b->heap && a->identity == b->identity && a->number == b->number;
}

static bool is_of_interest(void *survey, uint64_t site, uint64_t feedback)
{
    return v8_feedback_is_used(feedback) || find_row(survey, site);
}

static void place_site(void *context, const V8FoundSite *found)
{
    RuntimeSurvey *survey = context;
    Row *row = find_row(survey, found->site);
    if (row && row->place.function &&
        (row->place.heap != found->heap || row->place.identity != found->identity))
        retire_row(survey, g_steal_pointer(&row));
    if (!row && (row = add_row(survey, found->site)))
        v8_ledger_note_reading(&row->ledger, found->feedback);
    if (!row)
        return;
    frame_unref(row->place.function);
    row->place = *found;
    frame_ref(row->place.function);
}

RuntimeSurvey *v8_survey_new(const RuntimeHome *home)
{
    RuntimeSurvey *survey = g_new0(RuntimeSurvey, 1);
    survey->scan = v8_site_scan_new(home, is_of_interest, place_site, survey);
    survey->rows = g_ptr_array_new_with_free_func(row_free);
    survey->by_address = g_hash_table_new(NULL, NULL);
    survey->is_scanning = true;
    return survey;
}

void v8_survey_free(RuntimeSurvey *survey)
{
    v8_site_scan_free(survey->scan);
    g_ptr_array_unref(survey->rows);
    g_hash_table_unref(survey->by_address);
    g_free(survey);
}

void v8_survey_note(RuntimeSurvey *survey, const struct walk_note *notes, size_t count)
{
    for (const struct walk_note *note = notes; note < notes + count; note++) {
        Row *row = find_row(survey, note->word[0]);
        survey->has_news |= !row;
        if (row || (row = add_row(survey, note->word[0])))
            v8_ledger_note_digest(&row->ledger, note->word[1]);
    }
}

/* The others are read when the survey ends. A site that no scan has placed may be in a heap that none has
 * met, so failing to read it says nothing. */
static void read_sites(RuntimeSurvey *survey, bool all)
{
    for (guint i = 0; i < survey->rows->len; i++) {
        Row *row = survey->rows->pdata[i];
        uint64_t feedback;
        if (row->is_gone || !(all || row->ledger.digested))
            continue;
        if (v8_site_scan_reread(survey->scan, row->place.site, &feedback))
            v8_ledger_note_reading(&row->ledger, feedback);
        else if (row->place.function)
            retire_row(survey, row);
    }
}

int64_t v8_survey_work(RuntimeSurvey *survey)
{
    int64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (survey->is_scanning) {
        survey->steps++;
        survey->scanned_ns = now_ns;
        survey->is_scanning = !v8_site_scan_step(survey->scan);
        return STEP_PAUSE_NS;
    }
    int64_t period_ns = SCAN_PERIOD_NS + SCAN_PERIOD_NS * survey->steps / STEPS_PER_PERIOD;
    survey->is_scanning = now_ns >= survey->scanned_ns + (survey->has_news ? period_ns / HURRY : period_ns);
    read_sites(survey, survey->is_scanning);
    if (!survey->is_scanning)
        return READING_PERIOD_NS;
    survey->steps = 0;
    survey->has_news = false;
    return STEP_PAUSE_NS;
}

static json_t *row_json(const Row *row)
{
    const FrameInfo *function =
        row->place.function ? &row->place.function->info : &(FrameInfo){.name = FRAME_NAME_UNKNOWN};
    json_t *json = json_pack("{ss ss? sI sI}", "name", function->name, "file", function->file, "line",
                             (json_int_t)function->start_line, "site", (json_int_t)row->place.number);
    json_object_update_new(json, v8_ledger_json(&row->ledger));
    return json;
}

/* A site that has moved has two rows. The earlier one is folded into the later, and freed. */
static void join_moved_sites(RuntimeSurvey *survey)
{
    g_autoptr(GHashTable) latest = g_hash_table_new(place_hash, is_same_place);
    for (guint i = survey->rows->len; i--;) {
        Row *row = survey->rows->pdata[i], *later = g_hash_table_lookup(latest, &row->place);
        if (later && row->is_gone) {
            v8_ledger_prepend(&later->ledger, &row->ledger);
            g_ptr_array_remove_index_fast(survey->rows, i);
        } else if (row->place.function) {
            g_hash_table_replace(latest, &row->place, row);
        }
    }
}

/* Ends the scan under way, and makes one more for the sites that were heard of since it began. */
static void finish_scanning(RuntimeSurvey *survey)
{
    unsigned scans = survey->is_scanning + survey->has_news;
    for (unsigned step = 0; scans > 0 && step < MAX_LAST_STEPS; step++)
        scans -= v8_site_scan_step(survey->scan);
}

json_t *v8_survey_report(RuntimeSurvey *survey)
{
    finish_scanning(survey);
    read_sites(survey, true);
    join_moved_sites(survey);
    json_t *sites = json_array();
    for (guint i = 0; i < survey->rows->len; i++)
        json_array_append_new(sites, row_json(survey->rows->pdata[i]));
    return sites;
}
