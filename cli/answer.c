#include "cli/answer.h"

#include "cli/describe.h"
#include "cli/table.h"
#include "cli/text.h"

#include <inttypes.h>

void answer_print_header(const Profile *profile, const Query *query, FILE *out)
{
    g_autofree char *coverage = describe_coverage(&profile->coverage);
    g_auto(GStrv) caveats = describe_caveats(profile, query);
    fputs(coverage, out);
    if (query->focus) {
        g_autofree char *focus = text_printable(query->focus);
        fprintf(out, " · %.1f%% in %s", 100 * coverage_share(&profile->coverage, profile->coverage.focused),
                focus);
    }
    fputc('\n', out);
    for (char **caveat = caveats; *caveat; caveat++)
        text_report("note: %s", *caveat);
}

void answer_print_rows(const Profile *profile, const Query *query, FILE *out)
{
    const Coverage *coverage = &profile->coverage;
    bool code = query->group < GROUP_PROCESS;
    g_autofree char *name =
        g_ascii_strup(query->group == GROUP_LABEL ? query->group_label : grouping_name(query->group), -1);
    g_autofree char *headings = g_strconcat(code ? ">SELF\t>TOTAL" : ">SHARE", "\t>CORES\t>SAMPLES\t",
                                            g_strdelimit(name, "\t", ' '), NULL);
    g_autoptr(Table) table = table_new(headings);
    for (uint32_t i = 0; i < profile->entries.count; i++) {
        const Entry *row = profile_entry(profile, i);
        g_autofree char *label = describe_row(profile, row, query);
        Amount ranked = query->by_total ? row->total : row->self;
        table_add_share(table, coverage_share(coverage, row->self));
        if (code)
            table_add_share(table, coverage_share(coverage, row->total));
        table_add_cores(table, coverage_cores(coverage, ranked));
        table_add(table, "%" PRIu64, ranked.count);
        table_add(table, "%s", label);
    }
    table_print(table, out);
}

json_t *answer_time_json(int64_t time_ns)
{
    return time_ns ? json_real((double)time_ns / NS_PER_SECOND) : json_null();
}

static json_t *known_number(uint32_t number)
{
    return number ? json_integer(number) : json_null();
}

json_t *answer_json(const Profile *profile, const Query *query)
{
    const Coverage *coverage = &profile->coverage;
    json_t *gaps = json_array(), *notes = json_array();
    for (guint i = 0; i < coverage->gaps->len; i++) {
        Period gap = g_array_index(coverage->gaps, Period, i);
        json_array_append_new(gaps, json_pack("{so so}", "since", answer_time_json(gap.since_ns), "until",
                                              answer_time_json(gap.until_ns)));
    }
    g_auto(GStrv) caveats = describe_caveats(profile, query);
    for (char **caveat = caveats; *caveat; caveat++)
        json_array_append_new(notes, json_string(*caveat));
    json_t *json = json_pack(
        "{sI sf so so so sf so so sI so}", "samples", (json_int_t)coverage->selected.count, "cpu_seconds",
        amount_seconds(coverage->selected), "since", answer_time_json(coverage->since_ns), "until",
        answer_time_json(coverage->since_ns ? coverage->until_ns : 0), "gaps", gaps, "cores",
        coverage_cores(coverage, coverage->selected), "cpus", known_number(coverage->cpus), "hz",
        known_number(coverage->hz), "lost", (json_int_t)coverage->lost, "notes", notes);
    if (coverage->hosts)
        json_object_set_new(json, "hosts", json_integer(coverage->hosts));
    if (query->focus)
        json_object_set_new(json, "focused_samples", json_integer(coverage->focused.count));
    return json;
}

json_t *answer_frame_json(const FrameInfo *frame)
{
    static const char *const kinds[] = {[FRAME_NATIVE] = "native",
                                        [FRAME_KERNEL] = "kernel",
                                        [FRAME_SCRIPT] = "script",
                                        [FRAME_METHOD] = "script",
                                        [FRAME_MARKER] = "marker"};
    return json_pack("{ss ss? sI ss ss* ss*}", "name", frame->name, "file", frame->file, "line",
                     (json_int_t)frame->start_line, "kind", kinds[frame->kind], "module", frame->module,
                     "tier", frame->tier);
}

static json_t *tags_json(const Tags *tags, const char *label, Grouping group)
{
    const char *name = group == GROUP_THREAD ? tags->thread ?: tags->comm : tags->comm ?: tags->container;
    json_t *json = json_pack("{ss sn si ss* ss* ss*}", "name", name ?: label, "file", "line", 0, "comm",
                             tags->comm, "program", tags->program, "host", tags->host);
    if (group == GROUP_PROCESS || group == GROUP_THREAD)
        json_object_set_new(json, "pid", known_number(tags->pid));
    if (group == GROUP_THREAD)
        json_object_set_new(json, "tid", known_number(tags->tid));
    return json;
}

json_t *answer_row_name_json(const Profile *profile, const Entry *row, const Query *query)
{
    const FrameInfo *frame = profile_leaf(profile, row->stack);
    if (!frame) {
        g_autofree char *label = describe_row(profile, row, query);
        return tags_json(profile_tags(profile, row->tags), label, query->group);
    }
    json_t *json = answer_frame_json(frame);
    if (query->group == GROUP_MODULE)
        json_object_del(json, "kind");
    if (query->group == GROUP_LINE)
        json_object_update_new(json, json_pack("{sI sI sb}", "line", (json_int_t)frame->line, "start_line",
                                               (json_int_t)frame->start_line, "approximate",
                                               frame->flags & FRAME_APPROXIMATE));
    return json;
}

void answer_add_amounts(json_t *row, Amount self, Amount total)
{
    json_object_update_new(row, json_pack("{sI sI sf sf}", "self", (json_int_t)self.count, "total",
                                          (json_int_t)total.count, "self_seconds", amount_seconds(self),
                                          "total_seconds", amount_seconds(total)));
}

json_t *answer_top_json(const Profile *profile, const Query *query)
{
    json_t *rows = json_array();
    for (uint32_t i = 0; i < profile->entries.count; i++) {
        const Entry *row = profile_entry(profile, i);
        json_t *json = answer_row_name_json(profile, row, query);
        answer_add_amounts(json, row->self, row->total);
        json_array_append_new(rows, json);
    }
    json_t *answer = answer_json(profile, query);
    json_object_set_new(answer, "rows", rows);
    return answer;
}

void answer_print_json(json_t *json)
{
    json_dumpf(json, stdout, ANSWER_JSON_FLAGS);
    putchar('\n');
    json_decref(json);
}
