profctl(1)

# NAME

profctl - ask profd what this machine's CPUs were doing

# SYNOPSIS

*profctl* _verb_ [_option_...]

*profctl record* [_option_...] *--* _command_...

# DESCRIPTION

*profctl* reads the history that *profd*(8) keeps, or a profile in a file, and
shows it in your code's own terms. Talking to the daemon takes root or the
group *profd*.

Each answer opens with what it covers: the period, the cores used, the samples
and their rate, losses and gaps. Data goes to the standard output. Notes, such
as why an answer could mislead, go to the standard error.

# VERBS

*top*
	The hottest functions: their own share, their share with callees, and
	cores. The view is live on a terminal.

*timeline*
	The cores used in each step of time, with the hottest services of each.

*tree*
	The call tree, from the top down, with deopts under their functions.

*callers* _function_
	Who calls the function, and whom it calls. Give its name, its row as *top*
	prints it, or any part of that which fits one function.

*annotate* _function_
	The function's source lines with their shares of its samples, inlined
	functions under their call sites, and deoptimisations. Files are read with
	the rights of the user who asks, under sudo too.

*diff* [_old_ _new_]
	What changed between two files, or between a base and the selection.
	Functions match across a deploy, and what chance could explain is left out.

*deopts*
	Where and why Node threw optimised code away, the most frequent place first.
	Deopt loops are marked.

*gc*
	Node's GC pauses by kind, and the functions that trigger them.

*export*
	Collapsed stacks on the standard output, or a file in another format.

*record*
	Samples a command, or a running process, and their children into
	_profd.pprof_. Ctrl-C still saves. Under sudo the command runs as the
	invoking user, who owns the file. With no daemon running it starts a
	private one, which takes root.

*ps*
	Each sampled process, its runtime, how much of it is named, and what would
	help if that is little.

*status*
	The daemon's health, losses, cost and history.

*register*, *unregister*
	Start or stop collecting stacks, for one *--pid*, *--comm* or *--unit*. The
	last two are rules that cover future processes and survive a restart.

*push* [_url_]
	Forwards the history, a minute at a time, to
	*clickhouse+http*[*s*]*://*_host_[*:*_port_][*/*_database_][*?cluster=*_name_] or
	*pyroscope+http*[*s*]*://*_host_[*:*_port_][*/*_path_]. On SIGTERM it sends the
	rest and exits; *--once* does so at once. *--host* _name_ names this host,
	and *--since* _time_ leaves out what is older. *--state-dir* _path_ is where
	it keeps its cursor. *--max-stacks* _count_ thins out the rare stacks of a
	minute that has more. The unit *profd-push* runs it with the settings in
	_/etc/profd-push.conf_.

# SELECTORS

A sample must match each kind of selector that is given, and one value of a
kind that is repeated.

*-p*, *--pid* _pid_[,_pid_...], *--comm* _name_, *--service* _name_, *--unit* _name_
	A service is a process's *OTEL_SERVICE_NAME*, else its unit if that is a
	.service, else its script, jar or program.
	".service" may be left out.

*--container* _id_
	Any start of the container's id will do.

*--label* _key_=_value_
	Labels come from *OTEL_RESOURCE_ATTRIBUTES* and from *profd.conf*(5).

*--since* _time_, *--until* _time_
	By default the last minute, or all of a file. A time is *90s*, *2d*,
	*03:12* (its latest past occurrence), *yesterday 03:12*, ISO 8601 or
	*@*_epoch_. It is local unless it ends in a zone. In a file, "now" is the
	end of the recording.

*--around* _time_, *--window* _length_
	The ten minutes, or the given length, that have _time_ in their middle.

*-i*, *--input* _file_
	Read pprof or collapsed stacks instead of the daemon; *-* is the standard
	input.

*--fleet* _url_, *--host* _name_
	Ask the ClickHouse that hosts *push* to, about all of them or those named.
	The default period is then five minutes. Without *-i* or *--socket*,
	*$PROFD_FLEET* has the same effect.

# OPTIONS

*profctl* _verb_ *--help* lists those that a verb takes.

*--json*
	Print JSON.

*--socket* _path_
	The daemon's socket.

*--credentials-file* _file_, *--ca-file* _file_
	For a fleet's server. The first holds _user_*:*_password_, or lines _key_ *=*
	_value_ for *user*, *password*, *token* and *tenant*; by default it is
	*$PROFD_CREDENTIALS_FILE*. The second holds the authorities that may sign the
	server's certificate; by default it is *$SSL_CERT_FILE*, else the system's.

*-n*, *--limit* _count_
	Rows to show; 0 for all.

*--by* _what_
	For *top* and *timeline*: function, line, module, process, thread, service,
	unit, container, host or label:_key_. For *diff*: share or cpu.

*--sort* self|total
	Go by a function's own time, or by its time with callees.

*--focus* _function_
	Only stacks that hold the function.

*--tiers*
	Split each function by the tier that ran it.

*--vm-frames*
	Show the interpreter's machinery, which otherwise counts as the own time of
	the function being run.

*--once*
	Print one table, even on a terminal.

*--step* _length_
	The time that a row of *timeline* covers.

*--depth* _levels_, *--min* _percent_, *--invert*
	Cut the tree at a depth or below a share (1%), or grow it from the leaves.

*--base-offset* _length_, *--base-since* _time_, *--base-until* _time_, *--base-label* _key_=_value_
	The old side of *diff*: the selection moved back in time, another period,
	or the processes with another value of a label.

*--all*
	Let *diff* list what may be noise too, and *annotate* cold lines and
	instructions.

*--asm*
	Let *annotate* sample the busiest process that still runs the function, for
	*--duration* (2s) at *--hz*, and add its machine code. With *-o* _file_.html,
	source and machine code are side by side in a page.

*--source* _folder_
	Where *annotate* looks for source files first. It may be repeated.

*--events*, *--min* _length_
	Let *gc* list single pauses, or those at least that long.

*--sites*
	Let *gc* watch the allocation sites of one *--pid* for *--duration* (10s),
	and list their mementos and pretenuring decisions.

*-o*, *--output* _file_, *--format* collapsed|pprof|speedscope|html|svg|json
	The format follows from the extension: .folded, .pprof, .speedscope.json,
	.json, .html or .svg. *diff* draws the last two, and *annotate* writes .html alone.

*--hz* _rate_, *-d*, *--duration* _length_, *--no-introspect*
	For *record*: samples a second (997), when to stop, and naming JIT code from
	perf maps and jitdumps alone.

*--check*, *--prometheus*
	For *status*: exit with 1 if the daemon is unwell; print Prometheus text.

*-h*, *--help*, *--version*
	Print help with examples, or the version.

# ENVIRONMENT

*PROFD_SOCKET*
	The socket, if *--socket* is not given. The default is
	_/run/profd/profd.sock_.

*PROFD_FLEET*, *PROFD_CREDENTIALS_FILE*, *SSL_CERT_FILE*
	The defaults of *--fleet* (and of the _url_ of *push*), *--credentials-file*
	and *--ca-file*.

*TZ*, *NO_COLOR*
	The local time zone; no colour or bold on a terminal.

# EXIT STATUS

0 for success, 1 for failure, 2 for wrong usage. A selection without samples is
a failure. With *--json* it is an answer, except for an unknown PID, *diff*,
*callers*, *annotate* and *--focus*.

*record* exits with the command's status: 128 plus the signal if one ended it,
126 if it cannot run, 127 if it is not found, and 125 if *record* itself fails.

# EXAMPLES

Find last night's spike, see what ran, and compare with the night before:

```
profctl timeline --since 12h
profctl top --around 03:12 --service api
profctl diff --around 03:12 --service api --base-offset 1d
profctl export --around 03:12 --service api -o spike.html
```

Profile one run:

```
sudo profctl record -- node app.js
profctl callers parse -i profd.pprof
```

# SEE ALSO

*profd*(8), *profd.conf*(5)
