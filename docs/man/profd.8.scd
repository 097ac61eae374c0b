profd(8)

# NAME

profd - always-on, system-wide CPU profiler

# SYNOPSIS

*profd* [_OPTION_]...

# DESCRIPTION

*profd* samples the stack on each busy CPU, names its frames in the program's own
terms, and keeps the history on this machine. *profctl*(1) asks it questions over
a Unix socket, which root and the members of the group _profd_ may use.

It stays in the foreground and logs to standard error. It needs Linux 6.1 or
later with BTF, and either root or the capabilities that _profd.service_ grants.

# OPTIONS

*--config* _FILE_
	Read _FILE_ and then _FILE_.d/\*.conf, in place of _/etc/profd.conf_.

*--check-config*
	Check the files and options, print the settings that they give, and exit.

*--help*, *--version*
	Print that, and exit.

Every other option is a key of *profd.conf*(5), and overrides the files:
*--hz* _N_, *--buffer-hz* _N_, *--register* _WHO_, *--introspect* [yes|no],
*--no-introspect*, *--probes* [yes|no], *--no-probes*, *--retention* _TIME_,
*--max-store-size* _SIZE_, *--label* _KEY=VALUE_, *--socket* _PATH_ and *--state-dir* _DIR_.

# SIGNALS

*SIGHUP*
	Read the configuration again. A bad file is refused with its line and cause,
	and the running settings stay.

*SIGTERM*, *SIGINT*
	Save the history and exit.

# EXIT STATUS

*0*
	Stopped by a signal, or the check passed.

*1*
	A failure, such as a bad file, an unfit kernel or a second daemon.

*2*
	A bad command line.

# ENVIRONMENT

*PROFD_SOCKET*
	The socket's path. It overrides the files, and *--socket* overrides it.

*G_MESSAGES_DEBUG*
	Set it to _all_ for debugging messages.

# FILES

_/etc/profd.conf_, _/etc/profd.conf.d/_
	The settings. Both are optional.

_/run/profd/profd.sock_
	The socket.

_/var/lib/profd/_
	The history, and the rules of *profctl register*.

# EXAMPLES

Run it as a service, and let a user ask it:

```
systemctl enable --now profd
usermod -aG profd $USER
```

Run a second one by hand, for interpreted programs alone:

```
profd --socket /run/trial.sock --state-dir /var/tmp/trial --register interpreters
```

# SEE ALSO

*profctl*(1), *profd.conf*(5)
