# shellcheck shell=bash
# Set-up for scripts/run and scripts/test, which set ROOT and then source this file.
# Everything here prints to standard error and leaves standard input alone: both other streams
# belong to the command that follows. It runs on macOS's Bash 3.2.

VENV=$ROOT/.venv
PATH=$PATH:/usr/sbin # Where Debian puts nginx.

apt_packages=()
brew_packages=()

say() { printf '%s\n' "$*" >&2; }

fail() {
    say "$*"
    exit 1
}

have() { command -v "$1" >/dev/null; }

have_apt() { [[ $OSTYPE == linux* ]] && have apt-get; }

# Runs apt-get as root, with fresh package lists the first time.
apt_get() {
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=120)
    if ((EUID != 0)); then
        have sudo || fail "There is no sudo here. As root, run: apt-get $*"
        command=(sudo "${command[@]}")
    fi
    if [[ -z ${apt_updated-} ]]; then
        # One broken source must not stop an install from the others.
        "${command[@]}" update </dev/null >&2 || true
        apt_updated=yes
    fi
    "${command[@]}" "$@" </dev/null >&2
}

# want APT_PACKAGE HOMEBREW_PACKAGE: notes a package for install_wanted.
want() {
    apt_packages+=("$1")
    brew_packages+=("$2")
}

install_wanted() {
    ((${#apt_packages[@]})) || return 0
    if have_apt; then
        say "Installing with apt: ${apt_packages[*]}"
        apt_get install --no-install-recommends "${apt_packages[@]}"
    elif have brew; then
        say "Installing with Homebrew: ${brew_packages[*]}"
        brew install "${brew_packages[@]}" </dev/null >&2
    else
        fail "Neither apt nor Homebrew is here. Install these, then try again: ${brew_packages[*]}"
    fi
    apt_packages=()
    brew_packages=()
}

want_redis() {
    have redis-server || have valkey-server || want redis-server redis
}

want_kafka() {
    have_java || want default-jre-headless openjdk
    [[ -n ${KAFKA_HOME-} ]] || have mvn || want maven maven
}

# Looks where longline/local/servers/programs.py does, for Java 17 or later.
have_java() {
    local java recent='version "(1[7-9]|[2-9][0-9])'
    for java in "${JAVA_HOME:+$JAVA_HOME/bin/}java" java \
        {/opt/homebrew,/usr/local,/home/linuxbrew/.linuxbrew}/opt/openjdk/bin/java; do
        [[ $("$java" -version 2>&1) =~ $recent ]] && return 0
    done
    return 1
}

# Prints the name of a Python that is recent enough and can make a virtual environment.
find_python() {
    local python
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
        then
            echo "$python"
            return 0
        fi
    done
    return 1
}

create_venv() {
    local python
    if ! find_python >/dev/null; then
        want python3-venv python
        install_wanted
    fi
    python=$(find_python) ||
        fail "Longline needs Python 3.11 or later, with its venv module. Put one on PATH."
    say "Creating $VENV"
    "$python" -m venv --clear "$VENV" >&2
}

# install_longline [EXTRA]: an editable install, redone only when pyproject.toml has changed.
install_longline() {
    local extra=${1-} stamp
    stamp=$VENV/longline-installed${extra:+-$extra}
    # A virtual environment holds absolute paths, so a checkout that has moved needs a new one.
    if [[ ! -x $VENV/bin/python ]] ||
        [[ -f $VENV/longline-root && ! $(<"$VENV/longline-root") -ef $ROOT ]]; then
        create_venv
    fi
    [[ -f $stamp && $(<"$stamp") == "$(<"$ROOT/pyproject.toml")" ]] && return 0

    say "Installing Longline and its Python dependencies into $VENV"
    local target=$ROOT${extra:+[$extra]}
    if have uv; then
        uv pip install --quiet --python "$VENV/bin/python" --editable "$target" </dev/null >&2
    else
        "$VENV/bin/python" -m pip --version &>/dev/null || "$VENV/bin/python" -m ensurepip >&2
        "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check \
            --editable "$target" </dev/null >&2
    fi
    printf '%s\n' "$ROOT" >"$VENV/longline-root"
    cp "$ROOT/pyproject.toml" "$VENV/longline-installed"
    cp "$ROOT/pyproject.toml" "$stamp"
}
