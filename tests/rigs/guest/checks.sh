# shellcheck shell=bash
# How the scripts that run inside a rig report. The last line of a run that passes is "ALL PASSED".

# check WHAT COMMAND...
check() {
    if "${@:2}" >/tmp/output 2>&1; then
        echo "ok: $1"
    else
        echo "FAILED: $1"
        tail -n 30 /tmp/output | cut -c -300
        journalctl --no-pager -n 30 -u profd
        exit 1
    fi
}

# says PATTERN COMMAND...: whatever its exit status.
says() {
    "${@:2}" >/tmp/said 2>&1
    cat /tmp/said
    grep -Eq -- "$1" /tmp/said
}

fails() {
    ! "$@"
}

# Counts tries, because the clock may jump.
eventually() {
    for _ in {1..40}; do
        "$@" && return
        sleep 1
    done
    return 1
}

# samples SELECTOR...
samples() {
    profctl export "$@" 2>/dev/null | awk '{ sum += $NF } END { print sum + 0 }'
}

# has_samples AT-LEAST SELECTOR...
has_samples() {
    (($(samples "${@:2}") >= $1))
}

main_pid() {
    systemctl show --value -p MainPID "$1"
}

# Another user's service, with no flags, whose script lies where only it can see it.
start_shop() {
    cat >/run/systemd/system/shop.service <<'END'
[Service]
User=www-data
PrivateTmp=yes
ExecStartPre=/bin/sh -c 'sed "s/= 3000;/= Infinity;/" /rig/demo.js >/tmp/shop.js'
ExecStart=/usr/bin/node /tmp/shop.js
END
    systemctl daemon-reload && systemctl start shop
}

check_shop() {
    check "another user's Node service starts" start_shop
    check "its functions are named" \
        eventually says 'shop.js:[0-9]+\);.*findPrice \(/tmp/shop.js:[0-9]+\)' profctl export --unit shop
    check "its collections are seen through uprobes" eventually says '"count"' profctl gc --unit shop --json
}
