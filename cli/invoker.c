#include "cli/invoker.h"

#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

static bool read_id(const char *variable, guint64 *id)
{
    const char *text = g_getenv(variable);
    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, NULL);
}

bool invoker_find(Invoker *invoker)
{
    guint64 uid, gid;
    if (geteuid() != 0 || !read_id("SUDO_UID", &uid) || uid == 0)
        return false;
    if (!read_id("SUDO_GID", &gid)) {
        const struct passwd *account = getpwuid(uid);
        gid = account ? account->pw_gid : uid;
    }
    *invoker = (Invoker){uid, gid};
    return true;
}

bool invoker_become(const Invoker *invoker)
{
    const struct passwd *account = getpwuid(invoker->uid);
    if (account) {
        g_setenv("HOME", account->pw_dir, TRUE);
        g_setenv("USER", account->pw_name, TRUE);
        g_setenv("LOGNAME", account->pw_name, TRUE);
    }
    return (account ? initgroups(account->pw_name, invoker->gid) : setgroups(0, NULL)) == 0 &&
           setgid(invoker->gid) == 0 && setuid(invoker->uid) == 0;
}
