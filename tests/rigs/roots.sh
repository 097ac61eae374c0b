# shellcheck shell=bash
# What the rigs share: fresh Debian roots, and the package built for one. Source it from the tree's root.

ROOTS=${PROFD_ROOTS:-/var/cache/profd-dev/roots}
mkdir -p "$ROOTS"
SCRATCH=$(mktemp -d "$ROOTS/scratch.XXXXXX")
trap 'rm -rf --one-file-system "$SCRATCH"' EXIT

# fresh_root SUITE FOLDER: a minimal Debian with systemd, which reaches the network as this machine does.
fresh_root() {
    if [[ ! -d $ROOTS/$1 ]]; then
        debootstrap --variant=minbase --include=systemd "$1" "$SCRATCH/bootstrap" ${PROFD_MIRROR:+"$PROFD_MIRROR"} \
            >"$SCRATCH/log" || { cat "$SCRATCH/log" && return 1; }
        mv "$SCRATCH/bootstrap" "$ROOTS/$1"
    fi
    cp -a "$ROOTS/$1" "$2"
    cp -L /etc/resolv.conf /etc/hosts "$2/etc/"
    echo force-unsafe-io >"$2/etc/dpkg/dpkg.cfg.d/throwaway"
    [[ ! -d /usr/local/share/ca-certificates ]] || cp -RL /usr/local/share/ca-certificates "$2/usr/local/share/"
}

# in_root FOLDER COMMAND...: mounts and processes made in there end with the command.
in_root() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare -pfm --kill-child bash -ec '
        mount --bind "$0" "$0"; cd "$0"
        mount -t proc proc proc; mount --rbind /sys sys; mount --rbind /dev dev
        pivot_root . mnt; cd /; hash -r; umount -l /mnt
        export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive
        "$@"; exit' "$@"
}

# copy_tree FOLDER: the tracked files, as they are now.
copy_tree() {
    mkdir -p "$1"
    git -c safe.directory="$PWD" ls-files -z | tar -c --null -T - | tar -x -C "$1" --no-same-owner
}

# build_package SUITE: leaves $SCRATCH/profd.deb. Libraries differ between releases, so each needs its own.
build_package() {
    local tree=.
    if [[ -n ${PROFD_PACKAGE:-} ]]; then
        cp "$PROFD_PACKAGE" "$SCRATCH/profd.deb"
        return
    elif grep -qx "VERSION_CODENAME=$1" /etc/os-release; then
        ./dev package
    else
        [[ -d $ROOTS/$1-builder ]] || fresh_root "$1" "$ROOTS/$1-builder"
        tree=$ROOTS/$1-builder/profd
        rm -rf "$tree"
        copy_tree "$tree"
        in_root "$ROOTS/$1-builder" /profd/dev package
    fi
    cp "$tree"/build/package/profd_*.deb "$SCRATCH/profd.deb"
}

# add_guest_script FOLDER NAME ACTION LOG: rig.service runs guest/NAME, and then ends systemd with ACTION.
add_guest_script() {
    cp -R tests/rigs/guest "$1/rig"
    cp tools/demo.js "$1/rig/"
    # Emulation makes calls and returns so slow that functions which only call others take 0.1% of the time,
    # and the score counts that as wrong. Each leaf therefore works for ten times as long.
    for language in c js; do
        tests/truth/make-program $language --work 10 >"$1/rig/truth.$language"
    done
    gcc -O2 -g -static "$1/rig/truth.c" -o "$1/rig/truth"
    cat >"$1/etc/systemd/system/rig.service" <<END
[Unit]
SuccessAction=$3
FailureAction=$3
[Service]
ExecStart=/rig/$2
WorkingDirectory=/rig
StandardOutput=file:$4
END
}

# run_guest_script FOLDER: under a real systemd, on this machine's kernel. Its log must be /rig/log.
run_guest_script() {
    tests/rigs/systemd-pid1 "$1" rig.service 900 || true
    cat "$1/rig/log"
    grep -qx 'ALL PASSED' "$1/rig/log"
}
