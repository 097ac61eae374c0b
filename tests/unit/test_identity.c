#include "daemon/process/cgroup.h"
#include "daemon/process/cmdline.h"
#include "daemon/process/labels.h"
#include "tests/support/unit.h"

#include <string.h>

#define ID "3f4e5d6c7b8a90123456789abcdef0123456789abcdef0123456789abcdef012"
#define NONE "(none)"

static void assert_text(const char *actual, const char *expected)
{
    assert_string_equal(actual ? actual : NONE, expected);
}

static void assert_script(const char *command, const char *expected)
{
    g_autofree char *cmdline = g_strdelimit(g_strconcat(command, " ", NULL), " ", '\0');
    assert_text(cmdline_find_script(cmdline, strlen(command) + 1), expected);
}

TEST(the_script_is_found_behind_the_options)
{
    static const char *const cases[][2] = {
        {"node app.js secret", "app.js"},
        {"/usr/bin/nodejs --max-old-space-size=4096 server secret", "server"},
        {"node --enable-source-maps dist/main secret", "dist/main"},
        {"node -r dotenv/config --import ./otel.mjs --env-file .env app.js -e x", "app.js"},
        {"node --no-opt --no-deprecation -- app", "app"},
        {"python3.13t -uB -X perf -Wignore manage.py secret", "manage.py"},
        {"python3 -um http.server 80", "http.server"},
        {"python -mpip install", "pip"},
        {"java -Xmx1g -Dpassword=secret -jar /srv/shop.jar secret", "/srv/shop.jar"},
        {"java -cp a.jar:b.jar --add-opens a/b=c -XX:+UseZGC Main secret", "Main"},
        {"java -p mods --module=shop/com.shop.Main", "shop/com.shop.Main"},
        {"ruby -Ilib -r json --yjit bin/rails", "bin/rails"},
        {"php8.2 -d a=b -f cron.php", "cron.php"},
        {"bash -eo pipefail +x backup secret", "backup"},
        {"deno run -A --v8-flags=--no-opt main.ts secret", "main.ts"},
        {"dotnet exec Shop.dll", "Shop.dll"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_script(cases[i][0], cases[i][1]);
}

TEST(code_and_arguments_are_never_taken_for_a_script)
{
    static const char *const cases[] = {
        "node -e secret.js",
        "node -pe secret.js",
        "node --eval=1 secret.js",
        "node --expose-gc -p secret.js",
        "node - secret",
        "node --future-option secret app.js",
        "node --future-option https://user:secret@host/ app.js",
        "node -r",
        "python3 -c secret.py",
        "python3 -Ic secret.py",
        "python3 -cpass secret.py",
        "python3 - secret",
        "python3 -m",
        "java @arguments secret.Word",
        "perl -lne secret.pl",
        "ruby -e secret.rb",
        "php -r secret.php",
        "php -- secret",
        "sh -ec secret.sh",
        "bash -s secret",
        "deno eval secret.ts",
        "deno run https://user:secret@host/main.ts",
        "mysql secret",
        "node_exporter secret",
        "node",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_script(cases[i], NONE);
}

TEST(a_word_that_was_cut_short_is_no_script)
{
    static const char cmdline[] = "node\0applic";
    assert_null(cmdline_find_script(cmdline, sizeof cmdline - 1));
}

TEST(units_and_containers_come_from_either_cgroup_version)
{
    static const char *const cases[][3] = {
        {"0::/\n", NONE, NONE},
        {"0::/system.slice/api.service\n", "api.service", NONE},
        {"0::/system.slice/_cpu.service/worker\n", "cpu.service", NONE},
        {"0::/user.slice/user-1.slice/user@1.service/app.slice/a.service\n", "a.service", NONE},
        {"2:cpu:/user.slice/user@1.service\n1:name=systemd:/user@1.service/a.scope\n0::/\n", "a.scope", NONE},
        {"0::/system.slice/docker-" ID ".scope\n", "docker-" ID ".scope", ID},
        {"4:memory:/docker/" ID "\n0::/\n", NONE, ID},
        {"0::/kubepods/burstable/pod0e5f-11ab/" ID "\n", NONE, ID},
        {"0::/kubepods.slice/cri-containerd-" ID ".scope\n", "cri-containerd-" ID ".scope", ID},
        {"0::/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" ID "\n", NONE, ID},
        {"0::/machine.slice/libpod-" ID ".scope/container\n", "libpod-" ID ".scope", ID},
        {"0::/system.slice/web.service/libpod-payload-" ID "\n", "web.service", ID},
        {"0::/machine.slice/libpod-conmon-" ID ".scope\n", "libpod-conmon-" ID ".scope", NONE},
        {"0::/" ID "0\nbroken", NONE, NONE},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *unit = NULL;
        g_autofree char *container = NULL;
        cgroup_parse(cases[i][0], &unit, &container);
        assert_text(unit, cases[i][1]);
        assert_text(container, cases[i][2]);
    }
}

TEST(attributes_are_trimmed_decoded_sorted_and_unique)
{
    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
    labels_add_attributes(labels, "v=1, team = a%2Cb ,broken,=x,empty=,v.x=3,load=100%,v=2,bad=%ff");
    g_ptr_array_add(labels, NULL);
    g_autofree char *joined = g_strjoinv("|", (char **)labels->pdata);
    assert_string_equal(joined, "bad=%ff|load=100%|team=a,b|v.x=3|v=2");
}

TEST(attributes_beyond_the_limits_are_left_out)
{
    g_autofree char *long_value = g_strnfill(LABELS_MAX_LENGTH, 'x');
    g_autoptr(GString) text = g_string_new("a=");
    g_string_append(text, long_value);
    for (int i = 0; i < 10 * LABELS_MAX_COUNT; i++)
        g_string_append_printf(text, ",k%d=v", i);
    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
    labels_add_attributes(labels, text->str);
    assert_int_equal(labels->len, LABELS_MAX_COUNT);
    assert_string_equal(labels->pdata[0], "k0=v");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_script_is_found_behind_the_options),
        cmocka_unit_test(code_and_arguments_are_never_taken_for_a_script),
        cmocka_unit_test(a_word_that_was_cut_short_is_no_script),
        cmocka_unit_test(units_and_containers_come_from_either_cgroup_version),
        cmocka_unit_test(attributes_are_trimmed_decoded_sorted_and_unique),
        cmocka_unit_test(attributes_beyond_the_limits_are_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
