# Sourced by the other scripts. `need NAME PIP-ARGUMENTS...` makes .venv and installs into it,
# unless that was already done for the present pyproject.toml and constraints.txt.
root=$(cd "$(dirname "$0")/.." && pwd)
venv="$root/.venv"
# The scripts start hundreds of processes, and some machines are set never to cache bytecode.
unset PYTHONDONTWRITEBYTECODE

find_python() {
    for candidate in ${PYTHON:-} python3 python3.13 python3.12 python3.11 python; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "semel needs Python 3.11 or later; set PYTHON to one" >&2
    return 1
}

need() {
    stamp="$venv/installed-$1"
    shift
    wanted=$( (echo "$root"; cat "$root/pyproject.toml" "$root/constraints.txt") | cksum)
    [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
    echo "Setting up .venv (once)..." >&2
    if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        python=$(find_python)
        "$python" -m venv "$venv"
    fi
    (
        cd "$root"
        "$venv/bin/python" -m pip install -q --disable-pip-version-check 'pip>=25.1'
        "$venv/bin/python" -m pip install -q --disable-pip-version-check --no-compile \
            -c constraints.txt "$@"
    ) >&2
    echo "$wanted" >"$stamp"
}

# `need_programs PROGRAM:DEBIAN-PACKAGE...` installs the missing ones, where we may.
need_programs() {
    missing=
    for pair in "$@"; do
        folders="$PATH:/usr/sbin:$(ls -d /usr/lib/postgresql/*/bin 2>/dev/null | tr '\n' :)"
        (PATH=$folders; command -v "${pair%%:*}" >/dev/null) || missing="$missing ${pair#*:}"
    done
    [ -z "$missing" ] && return
    as_root=
    [ "$(id -u)" = 0 ] || as_root="sudo -n"
    if command -v apt-get >/dev/null && $as_root true 2>/dev/null; then
        echo "Installing$missing..." >&2
        $as_root apt-get update -qq >&2 || true
        # shellcheck disable=SC2086
        $as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq -y --no-install-recommends $missing >/dev/null && return
    fi
    echo "Not installed:$missing. What needs them is skipped." >&2
}
