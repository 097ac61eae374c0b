profd.conf(5)

# NAME

profd.conf - settings of the profd CPU profiler

# SYNOPSIS

_/etc/profd.conf_++
_/etc/profd.conf.d/\*.conf_

# DESCRIPTION

Each line is _KEY_ = _VALUE_, in UTF-8. A comment runs from a *#* or *;* that starts
a word. A value may stand in quotes. Keys ignore letter case, and \_ is the same
as -.

The files of the folder are read after the main file, in the order of their
names. A later value replaces an earlier one, and the command line overrides
them all.

*profd --check-config* checks the files, and *systemctl reload profd* applies them.

# KEYS

*hz* = _N_
	Samples a second on each busy CPU, from 1 to 20000. Default: 99.

*buffer-hz* = _N_
	Size the kernel's buffer for this rate, if it is above *hz*: for recordings on
	many cores. A change takes a restart. Default: 1.

*register* = all|interpreters|none
	Whose stacks are collected. Other processes are counted by name alone. The
	rules of *profctl register* and *unregister* override this. Default: all.

*introspect* = yes|no
	Read names from the runtimes' own structures. Without it, JIT code is named
	from perf maps and jitdumps alone, in recordings too. *no-introspect* is the
	opposite key. Default: yes.

*probes* = yes|no
	Record deoptimisations and GC pauses, through uprobes. *no-probes* is the
	opposite key. Default: yes.

*retention* = _TIME_
	How long history is kept: 90m, 36h, 7d, 4w. At least 1m. Default: 7d.

*max-store-size* = _SIZE_
	The most that history takes on disk: 500M, 2G, in powers of 1024. At least
	1M. Default: 1G.

*label* = _KEY_=_VALUE_
	A label for every sample; repeat the line for more. It overrides a process's
	own label with that key.

*socket* = _PATH_
	Where to listen. A change takes a restart. Default: /run/profd/profd.sock.

*state-dir* = _DIR_
	Where history and rules are kept. A change takes a restart. Default:
	/var/lib/profd.

The service may write only to the default places. For others, add
*ReadWritePaths=* with *systemctl edit profd*, and give the folder to the user
_profd_.

# EXAMPLE

```
register = interpreters
retention = 30d
max-store-size = 4G
label = region=eu-west
```

# SEE ALSO

*profd*(8), *profctl*(1)
