#include "cli/invoker.h"

#include <errno.h>
#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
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

static bool join_groups(const Invoker *invoker)
{
    const struct passwd *account = getpwuid(invoker->uid);
    return (account ? initgroups(account->pw_name, invoker->gid) : setgroups(0, NULL)) == 0;
}

bool invoker_borrow_rights(void)
{
    Invoker invoker;
    if (!invoker_find(&invoker))
        return true;
    if (!join_groups(&invoker))
        return false;
    /* These report no failure, but each returns the id that was in force. */
    setfsgid(invoker.gid);
    setfsuid(invoker.uid);
    errno = EPERM;
    return (gid_t)setfsgid(invoker.gid) == invoker.gid && (uid_t)setfsuid(invoker.uid) == invoker.uid;
}

void invoker_return_rights(void)
{
    setfsuid(geteuid());
    setfsgid(getegid());
}

bool invoker_become(const Invoker *invoker)
{
    const struct passwd *account = getpwuid(invoker->uid);
    if (account) {
        g_setenv("HOME", account->pw_dir, TRUE);
        g_setenv("USER", account->pw_name, TRUE);
        g_setenv("LOGNAME", account->pw_name, TRUE);
    }
    return join_groups(invoker) && setgid(invoker->gid) == 0 && setuid(invoker->uid) == 0;
}
