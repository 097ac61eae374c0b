/* Reads a process's systemd unit and container id from the text of /proc/PID/cgroup, version 1 or 2. */
#pragma once

/* Sets each to a new string, or to NULL. */
void cgroup_parse(const char *text, char **unit, char **container);
