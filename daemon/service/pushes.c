#include "daemon/service/pushes.h"

#include "proto/error.h"
#include "proto/profile.h"

bool pushes_note(json_t *pushes, json_t *report, int64_t now_ns, GError **error)
{
    const char *url = NULL;
    json_int_t sent_ns = 0;
    json_t *problem = NULL;
    int finished = false;
    if (json_unpack(report, "{ss sI s?o s?b}", "url", &url, "sent_ns", &sent_ns, "problem", &problem,
                    "finished", &finished) < 0 ||
        (uint64_t)sent_ns > TIME_MAX_NS)
        return error_set_usage(error, "a forwarder's report needs a URL and a time");
    json_object_del(pushes, url);
    if (finished && !json_is_string(problem))
        return true;
    if (json_object_size(pushes) >= PUSHES_MAX) /* the one that has been silent for longest */
        json_object_del(pushes, json_object_iter_key(json_object_iter(pushes)));
    json_int_t forget_ns = finished ? now_ns + PUSHES_LINGER_SECONDS * NS_PER_SECOND : TIME_MAX_NS;
    json_object_set_new(pushes, url,
                        json_pack("{sI sI ss?}", "sent_ns", sent_ns, "forget_ns", forget_ns, "problem",
                                  json_string_value(problem)));
    return true;
}

static void forget_exited(json_t *pushes, int64_t now_ns)
{
    for (void *at = json_object_iter(pushes), *next; at; at = next) {
        next = json_object_iter_next(pushes, at);
        if (json_integer_value(json_object_get(json_object_iter_value(at), "forget_ns")) <= now_ns)
            json_object_del(pushes, json_object_iter_key(at));
    }
}

json_t *pushes_describe(json_t *pushes, int64_t now_ns, json_t *problems)
{
    forget_exited(pushes, now_ns);
    json_t *list = json_array();
    for (void *at = json_object_iter(pushes); at; at = json_object_iter_next(pushes, at)) {
        const char *url = json_object_iter_key(at);
        const char *problem = json_string_value(json_object_get(json_object_iter_value(at), "problem"));
        json_int_t sent_ns = json_integer_value(json_object_get(json_object_iter_value(at), "sent_ns"));
        json_int_t lag = sent_ns ? MAX(now_ns - sent_ns, 0) / NS_PER_SECOND : 0;
        json_array_append_new(list,
                              json_pack("{ss sI ss?}", "url", url, "lag_seconds", lag, "problem", problem));
        if (problem || lag > PUSHES_MAX_LAG_SECONDS)
            json_array_append_new(problems,
                                  json_sprintf("the push to %s lags by %" JSON_INTEGER_FORMAT " s: %s", url,
                                               lag, problem ?: "see `systemctl status profd-push`"));
    }
    return list;
}
