# Sourced by the scripts beside it, with $root set: installs what they need into the checkout.
# shellcheck shell=sh disable=SC2154

venv=$root/.venv

find_python() {
    for python in python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            return
        fi
    done
    echo "error: recon needs Python 3.11 or later on PATH" >&2
    exit 1
}

# ensure_venv sandbox|dev: returns at once if .venv has that extra, and nothing that it came from has changed.
ensure_venv() {
    wanted="$root $(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)"
    for extra in "$1" dev; do # dev includes sandbox
        if [ -x "$venv/bin/python" ] && [ "$(cat "$venv/installed-$extra" 2>/dev/null)" = "$wanted" ]; then
            return
        fi
    done
    echo "Installing recon[$1] into $venv" >&2
    # A venv holds its own path, so one that was moved with the checkout is made anew.
    if [ ! -x "$venv/bin/python" ] || ! grep -qsF "$venv/bin/python" "$venv/bin/pip"; then
        find_python
        rm -rf "$venv"
        "$python" -m venv "$venv" >&2
    fi
    rm -f "$venv"/installed-*
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --constraint constraints.txt --editable ".[$1]" >&2)
    compile_source
    echo "$wanted" >"$venv/installed-$1"
}

# pip compiles what it installs, but not an editable package.
compile_source() {
    (cd "$root" && "$venv/bin/python" -m compileall -q reconciler tasks targets >&2)
}

# ensure_tools [--both]: installs the programs that PATH lacks into .tools/. --both wants Terraform and OpenTofu.
# What cannot be installed is left for the tests to skip.
ensure_tools() {
    installer=$(command -v micromamba || command -v mamba || command -v conda) || return 0
    prefix=$root/.tools/conda
    # One at a time, since not every platform has them all.
    for package in $(cd "$root/tests" && "$venv/bin/python" -m support.tools "$@"); do
        echo "Installing $package into $prefix" >&2
        if [ -d "$prefix/conda-meta" ]; then action=install; else action=create; fi
        "$installer" "$action" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
            "$package" >&2 || echo "warning: could not install $package" >&2
    done
}
